"""What the UI shows of a materialization."""

from typing import Any

import dagster as dg
import polars as pl

from ...assets.report import REPORT, epochs_chart
from ...assets.sources import length
from ...assets.store import Materialized, Stage, Task, digest
from .links import report_link

_PREVIEW_ROWS = 10


def data_version(done: list[tuple[Task, Materialized]]) -> str:
    fingerprints = [made.result.fingerprint for _, made in done]
    return digest(fingerprints) if len(done) > 1 else fingerprints[0]


def describe(stage: Stage, done: list[tuple[Task, Materialized]]) -> dict[str, Any]:
    """The first seed's facts and previews, and a table of the seeds if there are several.

    The row count and the columns are those of the first table that the stage previews.
    """
    task, (result, _, reused) = done[0]
    metadata = {
        name: _plain(value) for name, value in result.facts.items() if value not in (None, [])
    }
    metadata |= {"reused": reused, "folder": dg.MetadataValue.path(result.folder)}
    main = stage.previews[0]
    for name in stage.previews:
        with result.reading(name) as table:
            shown = (table if stage is REPORT else table.head(_PREVIEW_ROWS)).collect()
            count = length(table)
        metadata[name if stage is REPORT else f"{name} (first rows)"] = _table(shown)
        if name == main:
            metadata["dagster/uri"] = result.path(main).as_uri()
            metadata["dagster/partition_row_count"] = metadata["dagster/row_count"] = count
            metadata["dagster/column_schema"] = _schema(shown)
        if name == "epochs" and count:
            curve = dg.MetadataValue.md(f"![]({epochs_chart(result.table(name))})")
            metadata = {"learning curve": curve, **metadata}
    if len(done) > 1:
        rows = [{"seed": each.seed, **made.result.facts} for each, made in done]
        metadata["seeds"] = _table(pl.DataFrame(rows))
    if stage is REPORT:
        workspace, dataset = task.dataset.workspace, task.dataset.name
        page = dg.MetadataValue.path(workspace.report_path(dataset))
        return {"report": report_link(workspace, dataset), "file": page, **metadata}
    return metadata


def _table(frame: pl.DataFrame) -> dg.MetadataValue[Any]:
    """A table, not Markdown, so that ids stay text."""
    records = [
        dg.TableRecord({k: _plain(v) for k, v in row.items()})
        for row in frame.iter_rows(named=True)
    ]
    return dg.MetadataValue.table(records, _schema(frame))


def _schema(frame: pl.DataFrame) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(name, str(kind)) for name, kind in frame.schema.items()])


def _plain(value: object) -> Any:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return value if isinstance(value, str | int | float | None) else str(value)
