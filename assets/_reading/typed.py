"""The formats that name and type their own columns: Parquet, and JSON Lines."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, Self

import polars as pl

from ...models import NextstopError
from .file import File
from .source import SAMPLE_ROWS, Reject, Source, trimmed

_KEYS_WITHIN_LINES = 10_000
_BATCH_ROWS = 100_000


@dataclass(frozen=True)
class Parquet(Source):
    unit = "row"

    @classmethod
    def open(cls, file: File) -> Self:
        with file.binary() as binary:
            first = pl.read_parquet(binary, n_rows=SAMPLE_ROWS)
            plain = (c if not c.dtype.is_nested() else c.is_null() for c in first)
            sample = pl.DataFrame(map(_as_text, plain)).fill_null("").rows()
        return cls(file, first.columns, list(map(list, sample)))

    def _read(self, numbers: set[int], earlier: int, rejects: list[Reject] | None) -> pl.DataFrame:
        with self.file.binary() as binary:
            self._require_room(earlier + pl.scan_parquet(binary).select(pl.len()).collect().item())
        with self.file.binary() as binary:
            frame = pl.read_parquet(binary, columns=[self.header[number] for number in numbers])
            text = pl.DataFrame({str(n): _as_text(frame[self.header[n]]) for n in numbers})
        return text.select(trimmed(pl.all()))

    def _lines(self) -> Iterator[int]:
        return count(1)


@dataclass(frozen=True)
class JSONLines(Source):
    """One object on each line. Numbers keep their spelling, and a list becomes `a|b`."""

    @classmethod
    def open(cls, file: File) -> Self:
        with file.text() as text:
            lines = list(islice(text, _KEYS_WITHIN_LINES))
        objects = list(filter(None, map(_object, lines)))
        if not objects or "".join(lines[:10]).lstrip().startswith("["):
            raise NextstopError(
                f"{file} should be JSON Lines, with one object on each line "
                "and no array around them."
            )
        keys = list(dict.fromkeys(key for each in objects for key in each))
        return cls(file, keys, [[_cell(o.get(key)) for key in keys] for o in objects[:SAMPLE_ROWS]])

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
        with self.file.text() as text:
            for number, line in enumerate(text, 1):
                self._require_room(earlier + number)
                if found := _object(line):
                    yield [_cell(found.get(key)) for key in keys]
                elif found is None and line.strip():
                    self._refuse_line(number, line.strip(), "is not a JSON object", rejects)

    def _lines(self) -> Iterator[int]:
        with self.file.text() as text:
            yield from (number for number, line in enumerate(text, 1) if _object(line))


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
