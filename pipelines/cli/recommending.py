"""The commands that use a trained model."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .options import (
    Context,
    Csv,
    Device,
    Home,
    Verbatim,
    workspace_of,
)


def recommend(
    context: Context,
    dataset: str,
    experiment: str,
    users: Annotated[list[str] | None, Option("--user", metavar="ID", help="Default: all.")] = None,
    history: Annotated[
        Path | None, Option(help="Events to use in place of the stored ones.")
    ] = None,
    k: Annotated[int, Option("-k", help="The length of each list.")] = 10,
    new_only: Annotated[bool, Option("--new-only", help="Leave out visited items.")] = False,
    behaviours: Annotated[
        list[str] | None,
        Option("--behaviour", metavar="NAME", help="What the user should do with the items."),
    ] = None,
    new_items: Annotated[
        Path | None, Option(help="The content of items that came after training.")
    ] = None,
    new_users: Annotated[Path | None, Option(help="Likewise of users.")] = None,
    among_new: Annotated[bool, Option("--among-new", help="Rank the new items alone.")] = False,
    csv: Csv = False,
    verbatim: Verbatim = False,
    device: Device = "auto",
    home: Home = None,
) -> None:
    """Top-k lists in your own ids."""
    from ... import assets
    from ..console import print_rows, warn

    served = assets.recommend(
        workspace_of(context, home),
        dataset,
        experiment,
        users=users or None,
        history=history,
        k=k,
        new_only=new_only,
        behaviours=behaviours or (),
        new_items=new_items,
        new_users=new_users,
        among_new=among_new,
        device=device,
    )
    warn(served.warnings)
    print_rows(served.lists, csv=csv, verbatim=verbatim)


def export(
    context: Context,
    dataset: str,
    experiment: str,
    folder: Path,
    events: Annotated[bool, Option(help="Whether the users' own events go along.")] = True,
    home: Home = None,
) -> None:
    """Write a trained model as a folder, which Python can load anywhere."""
    from ... import assets
    from ..console import warn

    warn(assets.export(workspace_of(context, home), dataset, experiment, folder, events=events))
    print(f"Wrote {folder}. In Python: nextstop.assets.Recommender.load(FOLDER)")
