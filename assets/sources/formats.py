"""Chooses the reader for a file by its suffix."""

from collections.abc import Callable

from .delimited import Delimited
from .file import File
from .source import Source
from .typed import JSONLines, Parquet

_TYPED: dict[str, Callable[[File], Source]] = {
    **dict.fromkeys((".parquet", ".pq"), Parquet.open),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), JSONLines.open),
}


def is_delimited(file: File) -> bool:
    return not file.suffixes & _TYPED.keys()


def open_source(file: File, recognised: Callable[[list[str]], int] | None) -> Source:
    """Open a table. `recognised` counts a header's wanted columns; None means no header."""
    for suffix in sorted(file.suffixes & _TYPED.keys()):
        return _TYPED[suffix](file)
    return Delimited.open(file, recognised)
