"""Warnings about files that can be read, but may not say what their owner thinks."""

import polars as pl

from .delimited import Delimited
from .source import Source

_ROUNDED = r"^\d[.,]\d+E\+\d\d$"


def suspicions(source: Source, events: pl.DataFrame) -> list[str]:
    """Of a `source` that has been read, and its `events`."""
    file, found = source.file, list(source.warnings)
    if isinstance(source, Delimited) and not (file.given_encoding or "utf" in file.encoding):
        found.append(
            f"{file.path.name} is not Unicode, and is read as {file.encoding}. If its letters look "
            "wrong, set `encoding`."
        )
    for ids in events.select("user_id", "item_id"):
        marked = ids.filter(ids.str.contains("E+", literal=True))
        if len(rounded := marked.filter(marked.str.contains(_ROUNDED))):
            found.append(
                f"{file.path.name} has ids such as {rounded[0]!r}. If a spreadsheet has rounded "
                "long numbers, different ids have become one: export them as text."
            )
    return found
