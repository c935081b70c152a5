"""What the UI shows of a materialization."""

from typing import Any

import dagster as dg
import polars as pl

from ...assets.report import REPORT
from ...assets.store import Materialized, Stage, Task
from .links import report_link

_PREVIEW_ROWS = 10


def describe(stage: Stage, done: list[tuple[Task, Materialized]]) -> dict[str, Any]:
    """The first seed's facts and previews, and a table of the seeds if there are several."""
    task, (result, _, reused) = done[0]
    metadata = {
        name: _plain(value) for name, value in result.facts.items() if value not in (None, [])
    }
    metadata |= {"reused": reused, "folder": dg.MetadataValue.path(result.folder)}
    for name in stage.previews:
        metadata[f"{name} (first rows)"] = _table(result.table(name).head(_PREVIEW_ROWS))
    if len(done) > 1:
        rows = [{"seed": each.seed, **made.result.facts} for each, made in done]
        metadata["seeds"] = _table(pl.DataFrame(rows))
    if stage is REPORT:
        metadata["report"] = report_link(task.dataset.workspace, task.dataset.name)
        metadata["file"] = dg.MetadataValue.path(
            task.dataset.workspace.report_path(task.dataset.name)
        )
    return metadata


def _table(frame: pl.DataFrame) -> dg.MetadataValue[Any]:
    """A table, not Markdown, so that ids stay text."""
    records = [
        dg.TableRecord({k: _plain(v) for k, v in row.items()})
        for row in frame.iter_rows(named=True)
    ]
    schema = dg.TableSchema(
        [dg.TableColumn(name, str(kind)) for name, kind in frame.schema.items()]
    )
    return dg.MetadataValue.table(records, schema)


def _plain(value: object) -> Any:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return value if isinstance(value, str | int | float | None) else str(value)
