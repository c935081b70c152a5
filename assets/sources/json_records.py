"""Reads JSON: an object on each line, an array of objects, or GeoJSON's features."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

import polars as pl

from ...models import NextstopError
from .file import File
from .limits import JSON_DOCUMENT_CHARACTERS, LINE_LIMIT
from .source import SAMPLE_LENGTH, SAMPLE_ROWS, Reject, Source, trimmed

Record = dict[str, Any]

_KEYS_WITHIN_RECORDS = 10_000
_BATCH_ROWS = 100_000
_DEPTH = 5
_START = 1 << 20
# An array, an object whose first line is left open, or a lone line with an array of objects in it.
_DOCUMENT = re.compile(r"\[|\{[ \t]*\n|\{.*\[[ \t]*\n|\{(?=.*\s*\Z).*?: ?\[ ?\{")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


@dataclass(frozen=True)
class JSONRecords(Source):
    """Numbers keep their spelling, a list becomes `a|b`, and an inner key gets a dotted name.

    Attributes:
        array: The records of a file that is one JSON document. It is None for JSON Lines.
    """

    array: list[Any] | None

    @classmethod
    def open(cls, file: File) -> Self:
        array = _array_in(file) if _DOCUMENT.match(file.start(_START).lstrip()) else None
        keys, top, first = dict[str, None](), set[str](), list[dict[str, str]]()
        for record, _ in islice(_records(file, array), _KEYS_WITHIN_RECORDS):
            top |= (record or {}).keys()
            keys |= dict.fromkeys(flat := _flat(record or {}))
            if flat and len(first) < SAMPLE_ROWS:
                first.append({key: _cell(value)[:SAMPLE_LENGTH] for key, value in flat.items()})
        if not first:
            raise NextstopError(
                f"{file} should hold an array of JSON objects, or one object on each line."
            )
        sample = [[each.get(key, "") for key in keys] for each in first]
        return cls(file, list(keys), sample, array, nested=frozenset(keys.keys() - top))

    @property
    def unit(self) -> str:  # type: ignore[override]
        return "line" if self.array is None else "record"

    def _read(self, numbers: set[int], rejects: list[Reject] | None) -> pl.DataFrame:
        schema = pl.Schema({str(number): pl.String for number in numbers})
        rows = self._rows([self.header[number] for number in numbers], rejects)
        frames = [pl.DataFrame(schema=schema)]
        while batch := list(islice(rows, _BATCH_ROWS)):
            frames.append(pl.DataFrame(batch, schema, orient="row"))
        return pl.concat(frames).select(trimmed(pl.all()))

    def _rows(self, keys: list[str], rejects: list[Reject] | None) -> Iterator[list[str]]:
        reads_nested = not self.nested.isdisjoint(keys)
        for number, (record, text) in enumerate(_records(self.file, self.array), 1):
            self._require_room(number)
            if record:
                values = _flat(record) if reads_nested else record
                yield [_cell(values.get(key)) for key in keys]
            elif record is None and text.strip():
                self._refuse_line(number, text.strip(), "is not a JSON object", rejects)

    def _lines(self) -> Iterator[int]:
        records = enumerate(_records(self.file, self.array), 1)
        return (number for number, (record, _) in records if record)


def _records(file: File, array: list[Any] | None) -> Iterator[tuple[Record | None, str]]:
    """Each line's or element's object. Where it is no object, None and its text."""
    for each in file.lines(LINE_LIMIT) if array is None else array:
        try:
            found = _DECODER.decode(each) if array is None else each
        except (ValueError, RecursionError):
            found = None
        yield (_as_record(found), "") if isinstance(found, dict) else (None, _cell(each))


def _as_record(found: Record) -> Record:
    """A GeoJSON feature's properties stand beside its geometry, as in a table."""
    if found.get("type") == "Feature" and isinstance(properties := found.get("properties"), dict):
        return {**found, **properties}
    return found


def _array_in(file: File) -> list[Any]:
    """The document itself if it is an array, or else the longest array of objects in it."""
    if len(text := file.start(JSON_DOCUMENT_CHARACTERS + 1)) > JSON_DOCUMENT_CHARACTERS:
        raise NextstopError(
            f"{file} is past the limit of {JSON_DOCUMENT_CHARACTERS:,} characters in one JSON "
            "document. Save it as JSON Lines, with one object on each line."
        )
    try:
        document = _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise NextstopError(f"{file} is not valid JSON, or is cut off: {error}") from error
    if isinstance(document, list):
        return document
    arrays = (each for each in _flat(document).values() if isinstance(each, list))
    return max((each for each in arrays if each and isinstance(each[0], dict)), key=len, default=[])


def _flat(record: Record, depth: int = _DEPTH) -> Record:
    """The record, and the values of its inner objects under dotted keys."""
    flat = {}
    for key, value in record.items():
        flat[key] = value
        if isinstance(value, dict) and depth:
            flat |= {f"{key}.{inner}": each for inner, each in _flat(value, depth - 1).items()}
    return flat | record


def _cell(value: object) -> str:
    if isinstance(value, list):
        return "|".join(map(_cell, value))
    return "" if value is None else str(value)
