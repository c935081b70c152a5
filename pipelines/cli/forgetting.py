"""The command `forget`."""

from typing import Annotated

from typer import Argument

from .options import Context, Home, workspace_of


def forget(
    context: Context,
    dataset: Annotated[str, Argument(metavar="DATASET")],
    user: Annotated[str, Argument(metavar="USER", help="The id, as the events spell it.")],
    home: Home = None,
) -> None:
    """Erase a person from the live events and the store, for good. It cannot be undone."""
    from .. import commands
    from ..console import say

    def on_wait() -> None:
        say(
            f"Servers have dropped the user. Waiting for a run of {dataset} to end, to do the rest."
        )

    erased = commands.forget(workspace_of(context, home), dataset, user, on_wait=on_wait)
    if erased.live_events or erased.files or erased.records:
        print(
            f"Deleted {erased.live_events:,} live event(s), and rewrote or deleted "
            f"{erased.files:,} stored file(s) and {erased.records:,} of Dagster's records."
        )
    else:
        print("Nothing was stored of this user. If that is a surprise, check the id's spelling.")
    print(f"Later runs and live events of {dataset} leave them out. This cannot reach:")
    for place in erased.out_of_reach:
        print(f"- {place}")
