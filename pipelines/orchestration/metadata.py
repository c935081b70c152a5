"""What the UI shows of a materialization."""

from typing import Any

import dagster as dg
import polars as pl

from ...assets.report import REPORT, epochs_chart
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
    tables = {name: result.table(name) for name in stage.previews}
    for name, table in tables.items():
        if stage is REPORT:
            metadata[name] = _table(table)
        else:
            metadata[f"{name} (first rows)"] = _table(table.head(_PREVIEW_ROWS))
    main = stage.previews[0]
    metadata["dagster/uri"] = result.path(main).as_uri()
    metadata["dagster/partition_row_count"] = metadata["dagster/row_count"] = len(tables[main])
    metadata["dagster/column_schema"] = _schema(tables[main])
    if len(tables.get("epochs", ())):
        curve = dg.MetadataValue.md(f"![]({epochs_chart(tables['epochs'])})")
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
