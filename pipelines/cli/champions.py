"""The commands that change a dataset's champion by hand."""

from typing import Annotated

from typer import Argument, Option

from .options import Context, Home, workspace_of


def promote(
    context: Context,
    dataset: str,
    experiment: Annotated[str, Argument(help="Or the name of a champion that is still kept.")],
    pin: Annotated[bool, Option(help="Whether later runs leave it in place.")] = True,
    home: Home = None,
) -> None:
    """Make an experiment's model the champion, which serves, and pin it."""
    from ... import assets

    champion = assets.promote(workspace_of(context, home), dataset, experiment, pin=pin)
    _announce(dataset, champion.name, pinned=pin)


def rollback(context: Context, dataset: str, home: Home = None) -> None:
    """Go back to the champion before the present one, and pin it."""
    from ... import assets

    _announce(dataset, assets.rollback(workspace_of(context, home), dataset).name, pinned=True)


def unpin(context: Context, dataset: str, home: Home = None) -> None:
    """Let runs choose the champion again."""
    from ... import assets

    _announce(dataset, assets.unpin(workspace_of(context, home), dataset).name, pinned=False)


def _announce(dataset: str, name: str, *, pinned: bool) -> None:
    until = f"`nextstop unpin {dataset}`" if pinned else "a run replaces it"
    print(f"{name} is the champion of {dataset}, until {until}.")
