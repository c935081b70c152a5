"""Takes the data frames of pandas, Polars and Arrow, which are read as Parquet files are."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import polars as pl

from ...models import NextstopError


class Frame(Protocol):
    """A table that speaks Arrow's protocol, as those of pandas, Polars, Arrow and DuckDB do."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


def is_frame(given: object) -> bool:
    return hasattr(given, "__arrow_c_stream__") or isinstance(given, pl.LazyFrame)


def write_frame(frame: Frame | pl.LazyFrame, path: Path, argument: str) -> None:
    """Save the frame that was given as `argument`, with its types and any named index."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        table = pa.table(frame.collect() if isinstance(frame, pl.LazyFrame) else frame)
        if not table.num_rows:
            raise NextstopError(f"The frame `{argument}` has no rows.")
        unnamed = [name for name in table.column_names if name.startswith("__index_level_")]
        pq.write_table(table.drop_columns(unnamed), path)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise NextstopError(
            f"The frame `{argument}` cannot be read as a table: {error}. Each column needs a name "
            "of its own, and values of one type."
        ) from error


@contextmanager
def called(path: Path, name: str) -> Iterator[None]:
    """Have errors speak of `name`, and not of the file at `path` that stands in for it."""
    try:
        yield
    except NextstopError as error:
        error.args = (str(error).replace(str(path), name),)
        raise
