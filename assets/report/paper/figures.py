"""Saves the report's charts as files."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from ....models.core import replacing, unknown
from ...store import Task, Workspace
from ..stage import REPORT, compose

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = ("pdf", "svg", "png")


def save_charts(
    workspace: Workspace, dataset: str, folder: str | Path, *, format: str = "pdf"
) -> list[Path]:
    """Write each chart of the dataset's report into `folder`, and return the files.

    Charts of one kind are numbered in the report's order. A file of the same name is replaced.
    """
    from ..charts import keeping  # matplotlib is slow to load

    if (format := format.lower()) not in FORMATS:
        raise unknown("format", format, FORMATS)
    task, written, counts = Task(workspace.dataset(dataset)), list[Path](), Counter[str]()
    for stage in REPORT.upstream:
        stage.require(task)

    def save(kind: str, figure: "Figure") -> None:
        counts[kind] += 1
        number = f"-{counts[kind]}" if counts[kind] > 1 else ""
        with replacing(path := Path(folder) / f"{dataset}-{kind}{number}.{format}") as draft:
            figure.savefig(draft, format=format, dpi=300)
        written.append(path)

    with keeping(save):
        compose(task)
    return written
