"""Reads LightGCN's format, in which each line has a user and then their items."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import polars as pl

from ...models import NextstopError
from .file import File
from .formats import is_delimited
from .limits import LINE_LIMIT, LongLineError
from .source import SAMPLE_ROWS, Reject, Source

_ID = re.compile(r"[^\s,;]+")


def looks_listed(file: File) -> bool:
    """Whether the file's first lines hold whole numbers between spaces, in varying counts."""
    if not is_delimited(file):
        return False
    sizes = []
    try:
        for ids in filter(None, map(str.split, islice(file.lines(LINE_LIMIT), SAMPLE_ROWS))):
            if not all(map(str.isdigit, ids)):
                return False
            sizes.append(len(ids))
    except LongLineError:  # the reader of tables names its own limit, which is lower
        return False
    # A table whose last line is cut off has lines of two sizes, too.
    return len(set(sizes[:-1] if len(sizes) > 2 else sizes)) > 1


def label_of(path: Path, labels: Collection[str]) -> str | None:
    """The one of `labels` that is a word of the file's name."""
    found = set(re.findall(r"[^\W\d_]+", path.name.lower())) & set(labels)
    return found.pop() if len(found) == 1 else None


@dataclass(frozen=True)
class Lists(Source):
    """A file of lists, read as `user`, `item` and `file`. The last is the `label` in its name."""

    label: str | None

    @classmethod
    def open(cls, file: File, labels: Collection[str] | None) -> Self:
        label = label_of(file.path, labels or ())
        if labels and not label:
            raise NextstopError(
                f"The name of {file} should say its part, as train.txt and test.txt do. Rename it, "
                "or set split.labels."
            )
        return cls(file, ["user", "item", "file"], [], label)

    def _read(self, numbers: set[int], rejects: list[Reject] | None) -> pl.DataFrame:
        rows, events = [], 0
        for _, (user, *items) in self._lists():
            self._require_room(events := events + len(items))
            rows.append((user, " ".join(items)))
        lists = pl.DataFrame(rows, {"0": pl.String, "1": pl.String}, orient="row")
        label = pl.lit(self.label, pl.String).alias("2")
        return lists.with_columns(pl.col("1").str.split(" "), label).explode("1")

    def _lines(self) -> Iterator[int]:
        return (line for line, ids in self._lists() for _ in ids[1:])

    def _lists(self) -> Iterator[tuple[int, list[str]]]:
        lists = enumerate(map(_ID.findall, self.file.lines(LINE_LIMIT)), 1)
        return ((line, ids) for line, ids in lists if len(ids) > 1)
