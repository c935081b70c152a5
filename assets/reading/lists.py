"""Files as LightGCN's authors keep them: on each line a user, and then their items."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import polars as pl

from ...models.errors import NextstopError
from .source import Source, opened

_ID = r"[^\s,;]+"
_LINES_LOOKED_AT = 100


def looks_listed(path: Path, encoding: str) -> bool:
    """Whether its first lines are whole numbers between spaces, and differ in how many."""
    if {".parquet", ".pq"} & {suffix.lower() for suffix in path.suffixes}:
        return False
    with opened(path, encoding) as file:
        lines = [line.split() for line in islice(file, _LINES_LOOKED_AT) if line.strip()]
    return len(set(map(len, lines))) > 1 and all(id.isdigit() for line in lines for id in line)


def label_of(path: Path, labels: Collection[str]) -> str | None:
    """The one of `labels` that is a word of the file's name."""
    found = set(re.findall(r"[^\W\d_]+", path.name.lower())) & set(labels)
    return found.pop() if len(found) == 1 else None


@dataclass(frozen=True)
class Lists(Source):
    """It is read as a table of `user`, `item` and `file`, which is the part that its name gives."""

    label: str | None = None

    @classmethod
    def of(cls, path: Path, encoding: str, labels: Collection[str] | None) -> Self:
        label = label_of(path, labels or ())
        if labels and not label:
            raise NextstopError(
                f"The name of {path} should say its part, as train.txt and test.txt do. Rename it, "
                "or set split.labels."
            )
        return cls(path, encoding, ["user", "item", "file"], label=label)

    def describe(self) -> str:
        return 'With layout = "lists", the columns are user, item and file.'

    def cells(self, columns: dict[str, int], earlier: int = 0) -> pl.DataFrame:
        ids = (
            pl.Series("ids", list(self._lines(earlier)), pl.String).str.extract_all(_ID).to_frame()
        )
        lists = ids.select(user=pl.col("ids").list.first(), item=pl.col("ids").list.slice(1))
        table = lists.explode("item").drop_nulls().with_columns(file=pl.lit(self.label, pl.String))
        return table.select(**{role: self.header[number] for role, number in columns.items()})

    def _lines(self, rows: int) -> Iterator[str]:
        with opened(self.path, self.encoding) as file:
            for line in file:
                self.require_room(rows := rows + max(len(line.split()) - 1, 0))
                yield line
