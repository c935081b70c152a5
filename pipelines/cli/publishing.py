"""The commands that give results in the forms that a paper needs."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Context, Home, workspace_of

_TABLE_FORMATS = ("markdown", "latex", "csv")


def table(
    context: Context,
    dataset: str,
    study: Annotated[str | None, Option(help="This study's arms, and not all experiments.")] = None,
    metrics: Annotated[
        list[str] | None, Option("--metric", help="A column, such as ndcg@10 or hr@10:sampled.")
    ] = None,
    format: Annotated[str, Option(help="markdown, latex or csv.")] = "markdown",
    home: Home = None,
) -> None:
    """Print means, spreads over the seeds and significance marks, as a table for a paper."""
    from ...assets import paper_table
    from ...models.core import unknown
    from ..console import print_csv, warn

    if (format := format.lower()) not in _TABLE_FORMATS:
        raise unknown("format", format, _TABLE_FORMATS)
    found = paper_table(workspace_of(context, home), dataset, study=study, metrics=metrics or ())
    warn(found.warnings)
    if format == "csv":
        print_csv(found.cells.drop("heading"))
    else:
        print(found.latex() if format == "latex" else found.markdown())


def charts(
    context: Context,
    dataset: str,
    folder: Path,
    format: Annotated[str, Option(help="pdf, svg or png.")] = "pdf",
    home: Home = None,
) -> None:
    """Save the charts of a dataset's report in FOLDER."""
    from ...assets import save_charts

    written = save_charts(workspace_of(context, home), dataset, folder, format=format)
    print("\n".join(map(str, written)) or "The report has no charts.")
