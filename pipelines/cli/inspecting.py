"""The commands that show what a workspace holds."""

from .options import Context, Csv, Home, Verbatim, workspace_of


def query(
    context: Context, sql: str, csv: Csv = False, verbatim: Verbatim = False, home: Home = None
) -> None:
    """SQL over the views events, splits, epochs, ranks, metrics, recommendations and more."""
    from ...assets import Database
    from ..console import print_rows, warn

    database = Database(workspace_of(context, home))
    warn(database.warnings)
    print_rows(database.query(sql), csv=csv, verbatim=verbatim)


def list_(context: Context, home: Home = None) -> None:
    """Datasets, experiments, studies, models and samplers, and what is stale."""
    from ..commands import inventory
    from ..console import print_table

    for title, table in inventory(workspace_of(context, home)).items():
        print_table(table, title)
        print()
