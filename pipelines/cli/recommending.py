"""The commands that use a trained model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .options import (
    Context,
    Csv,
    Device,
    Home,
    Verbatim,
    workspace_of,
)

Length = Annotated[int, Option("-k", help="The length of each list.")]


def recommend(
    context: Context,
    dataset: str,
    experiment: Annotated[str | None, Argument(help="Default: the champion.")] = None,
    users: Annotated[list[str] | None, Option("--user", metavar="ID", help="Default: all.")] = None,
    history: Annotated[
        Path | None, Option(help="Events to use in place of the stored ones.")
    ] = None,
    append: Annotated[bool, Option("--append", help="Add --history to the stored ones.")] = False,
    k: Length = 10,
    at: Annotated[
        str | None,
        Option(metavar="TIME", help="Such as now or '2012-04-03 18:00'. Without a zone, local."),
    ] = None,
    near: Annotated[
        str | None, Option(metavar="LAT,LON", help="Where the user is, if not at their last place.")
    ] = None,
    within_km: Annotated[
        float | None, Option(metavar="X", help="Keep the items this close to the user.")
    ] = None,
    categories: Annotated[
        list[str] | None,
        Option("--category", metavar="NAME", help="Keep the items in it. * is any text."),
    ] = None,
    candidates: Annotated[
        Path | None, Option(metavar="FILE", help="Keep the items whose ids it lists.")
    ] = None,
    exclude: Annotated[list[str] | None, Option(metavar="ID", help="Leave this item out.")] = None,
    explain: Annotated[bool, Option("--explain", help="Give the reason for each item.")] = False,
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
    to: Annotated[
        str | None,
        Option(
            metavar="WHERE", help="Replace a .parquet or .csv file, on s3:// too, or a --table."
        ),
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="The table, if --to is a postgresql:// address.")
    ] = None,
    csv: Csv = False,
    verbatim: Verbatim = False,
    device: Device = "auto",
    home: Home = None,
) -> None:
    """Top-k lists in your own ids."""
    from ... import assets
    from ..console import is_terminal, print_rows, print_table, warn

    workspace = workspace_of(context, home)
    choices: dict[str, Any] = {
        "users": users or None,
        "history": history,
        "append": append,
        "k": k,
        "at": at,
        "near": near,
        "within_km": within_km,
        "category": categories or None,
        "candidates": candidates,
        "exclude": exclude or None,
        "explain": explain,
        "new_only": new_only,
        "behaviours": behaviours or (),
        "new_items": new_items,
        "new_users": new_users,
        "among_new": among_new,
        "device": device,
    }
    if to or table:
        choices |= {"table": table, "verbatim": verbatim}
        warn(assets.save_lists(workspace, dataset, to or "", experiment, **choices))
        print(f"Wrote the lists to {f'the table {table} of ' * bool(table)}{to}.")
        return
    served = assets.recommend(workspace, dataset, experiment, **choices)
    warn(served.warnings)
    if explain and not (csv or verbatim) and is_terminal():
        # Beside the other columns, the reasons would be squeezed, and the ids folded.
        print_table(served.lists.drop("reason"))
        print()
        print_table(served.lists.select("user_id", "rank", "reason"))
    else:
        print_rows(served.lists, csv=csv, verbatim=verbatim)


def similar(
    context: Context,
    dataset: str,
    item: str,
    experiment: Annotated[
        str | None, Option("--experiment", "-e", help="Default: the champion.")
    ] = None,
    k: Length = 10,
    csv: Csv = False,
    verbatim: Verbatim = False,
    device: Device = "auto",
    home: Home = None,
) -> None:
    """The items that are most like ITEM."""
    from ... import assets
    from ..console import print_rows, warn

    workspace = workspace_of(context, home)
    served = assets.similar(workspace, dataset, item, experiment=experiment, k=k, device=device)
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
