"""Chooses the reader for a file by its suffix."""

from collections.abc import Callable

from .delimited import Delimited
from .file import File
from .json_records import JSONRecords
from .parquet import Parquet
from .paths import PARQUET
from .source import Source

_TYPED: dict[str, Callable[[File], Source]] = {
    **dict.fromkeys(PARQUET, Parquet.open),
    **dict.fromkeys((".jsonl", ".ndjson", ".json", ".geojson"), JSONRecords.open),
}


def is_delimited(file: File) -> bool:
    return not file.suffixes & _TYPED.keys()


def open_source(file: File, recognised: Callable[[list[str]], int] | None) -> Source:
    """Open a table. `recognised` counts a header's wanted columns; None means no header."""
    for suffix in sorted(file.suffixes & _TYPED.keys()):
        return _TYPED[suffix](file)
    return Delimited.open(file, recognised)
