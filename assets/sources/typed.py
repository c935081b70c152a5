"""Reads the formats that name and type their own columns: Parquet and JSON Lines."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from os import SEEK_END
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import duckdb
import polars as pl

from ...models import NextstopError
from .database import connect
from .file import File
from .limits import LINE_LIMIT
from .source import SAMPLE_LENGTH, SAMPLE_ROWS, Reject, Source, trimmed

_KEYS_WITHIN_LINES = 10_000
_BATCH_ROWS = 100_000
_PAGE_BYTES = "SELECT coalesce(sum(total_uncompressed_size), 0) FROM parquet_metadata($footer)"


@dataclass(frozen=True)
class Parquet(Source):
    unit = "row"

    @classmethod
    def open(cls, file: File) -> Self:
        file.require_unpackable()
        file.require_room(_declared_bytes(file))
        with file.binary() as binary:
            first = pl.read_parquet(binary, n_rows=SAMPLE_ROWS)
            plain = (c if not c.dtype.is_nested() else c.is_null() for c in first)
            short = (_as_text(column).str.head(SAMPLE_LENGTH) for column in plain)
            sample = pl.DataFrame(short).fill_null("").rows()
        return cls(file, first.columns, list(map(list, sample)))

    def _read(self, numbers: set[int], earlier: int, rejects: list[Reject] | None) -> pl.DataFrame:
        with self.file.binary() as binary:
            self._require_room(earlier + pl.scan_parquet(binary).select(pl.len()).collect().item())
        with self.file.binary() as binary:
            frame = pl.read_parquet(binary, columns=[self.header[number] for number in numbers])
            # The footer counts a repeated text once, and so does the frame until it is trimmed.
            lengths = frame.select(pl.col(pl.String).str.len_bytes().cast(pl.Int64).sum())
            self.file.require_room(sum(column.item() for column in lengths))
            text = pl.DataFrame({str(n): _as_text(frame[self.header[n]]) for n in numbers})
        return text.select(trimmed(pl.all()))

    def _lines(self) -> Iterator[int]:
        return count(1)


@dataclass(frozen=True)
class JSONLines(Source):
    """One object on each line. Numbers keep their spelling, and a list becomes `a|b`."""

    @classmethod
    def open(cls, file: File) -> Self:
        keys, objects, start = dict[str, None](), list[dict[str, str]](), ""
        for number, line in enumerate(islice(file.lines(LINE_LIMIT), _KEYS_WITHIN_LINES)):
            if number < 10:
                start += line.lstrip()[:1]
            keys |= dict.fromkeys(found := _object(line) or {})
            if found and len(objects) < SAMPLE_ROWS:
                objects.append({key: _cell(value)[:SAMPLE_LENGTH] for key, value in found.items()})
        if not objects or start.startswith("["):
            raise NextstopError(
                f"{file} should be JSON Lines, with one object on each line "
                "and no array around them."
            )
        return cls(file, list(keys), [[each.get(key, "") for key in keys] for each in objects])

    def _read(self, numbers: set[int], earlier: int, rejects: list[Reject] | None) -> pl.DataFrame:
        schema = pl.Schema({str(number): pl.String for number in numbers})
        rows = self._rows([self.header[number] for number in numbers], earlier, rejects)
        frames = [pl.DataFrame(schema=schema)]
        while batch := list(islice(rows, _BATCH_ROWS)):
            frames.append(pl.DataFrame(batch, schema, orient="row"))
        return pl.concat(frames).select(trimmed(pl.all()))

    def _rows(
        self, keys: list[str], earlier: int, rejects: list[Reject] | None
    ) -> Iterator[list[str]]:
        for number, line in enumerate(self.file.lines(LINE_LIMIT), 1):
            self._require_room(earlier + number)
            if found := _object(line):
                yield [_cell(found.get(key)) for key in keys]
            elif found is None and line.strip():
                self._refuse_line(number, line.strip(), "is not a JSON object", rejects)

    def _lines(self) -> Iterator[int]:
        lines = enumerate(self.file.lines(LINE_LIMIT), 1)
        return (number for number, line in lines if _object(line))


def _declared_bytes(file: File) -> int:
    """The size of a Parquet file's pages once they are unpacked, as its footer gives it.

    Polars does not tell it. DuckDB does, but reads only plain files, so it gets the footer alone.
    """
    with file.binary() as binary:
        pl.read_parquet_schema(binary)  # names any damage to the footer
    with file.binary() as binary, TemporaryDirectory() as folder, connect() as database:
        binary.seek(-8, SEEK_END)  # the footer is followed by its length and by PAR1
        binary.seek(-8 - int.from_bytes(binary.read(4), "little"), SEEK_END)
        (footer := Path(folder) / "footer").write_bytes(b"PAR1" + binary.read())
        try:
            return int(database.execute(_PAGE_BYTES, {"footer": str(footer)}).fetchall()[0][0])
        except duckdb.Error:  # it does not know every type that Polars reads
            return 0


_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def _object(line: str) -> dict[str, Any] | None:
    try:
        found = _DECODER.decode(line)
    except (ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None


def _cell(value: object) -> str:
    if isinstance(value, list):
        return "|".join(map(_cell, value))
    return "" if value is None else str(value)


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List:
        return column.cast(pl.List(pl.String)).list.join("|")
    if column.dtype.is_float():
        column = column.fill_nan(None)
        whole = column.cast(pl.Int64, strict=False)
        column = whole if whole.eq_missing(column).all() else column
    return column.cast(pl.String)
