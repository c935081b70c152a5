"""Writes lists to a file, a bucket or a table of Postgres, in place of the earlier ones."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ...models import SettingError
from ...models.core import replacing
from ..remote import replace_table, upload
from ..settings import is_address, is_bucket, is_postgres, without_secret
from .csv_text import csv_lines

_ENDINGS = (".parquet", ".csv")


def require_destination(to: str, table: str | None) -> None:
    """Refuse what cannot take lists, before any is made."""
    if is_postgres(without_secret(to)) != bool(table):
        raise SettingError("A postgresql:// address needs --table NAME, and nothing else takes it.")
    if not table and ((is_address(to) and not is_bucket(to)) or not to.lower().endswith(_ENDINGS)):
        raise SettingError(
            "Lists go to a path or an s3:// address that ends in .parquet or .csv, or to a "
            "postgresql:// address."
        )


def write_lists(
    batches: Iterable[pl.DataFrame], to: str, table: str | None, *, verbatim: bool
) -> None:
    """One batch is held at a time. If anything fails, the earlier lists stay whole."""
    is_csv = to.lower().endswith(".csv")
    if table:
        replace_table(to, table, batches)
    elif is_bucket(to):
        with TemporaryDirectory() as folder:
            _write(batches, file := Path(folder, "lists"), is_csv=is_csv, verbatim=verbatim)
            upload(file, to)
    else:
        with replacing(Path(to).expanduser()) as draft:
            _write(batches, draft, is_csv=is_csv, verbatim=verbatim)


def _write(batches: Iterable[pl.DataFrame], path: Path, *, is_csv: bool, verbatim: bool) -> None:
    with path.open("wb") as file:
        if is_csv:
            for number, batch in enumerate(batches):
                file.write(csv_lines(batch, header=number == 0, verbatim=verbatim))
            return
        import pyarrow.parquet as pq

        first = next(tables := (batch.to_arrow() for batch in batches))
        with pq.ParquetWriter(file, first.schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table)
