"""Sorts events into batches of whole users, on disk if there are too many for memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp
from typing import Self

import polars as pl

from ..sources import batch_numbers, in_batches, row_counts, scan, write_batches


@dataclass(frozen=True)
class UserBatches:
    """Events in batches. Each has all the events of its users, in the order that they came in.

    Attributes:
        tables: The batches. Every user id of one sorts before those of the next.
        scratch: A folder for their files, which must outlive them.
    """

    tables: list[pl.LazyFrame]
    scratch: Path

    @classmethod
    def of(cls, events: pl.LazyFrame, scratch: Path) -> Self:
        """Deal out the rows of a `scan`, in one pass."""
        users = row_counts(in_batches(events.select("user_id"))).sort("user_id")
        users = users.select("user_id", batch=batch_numbers(users["len"]))
        if users["batch"].n_unique() <= 1:
            return cls([events.collect().lazy()], scratch)
        folder, pieces = Path(mkdtemp(dir=scratch)), dict[int, list[Path]]()
        for turn, rows in enumerate(in_batches(events)):
            dealt = rows.join(users, "user_id", maintain_order="left")
            shares = dealt.partition_by("batch", include_key=False, as_dict=True)
            for (batch,), piece in shares.items():
                pieces.setdefault(batch, []).append(path := folder / f"{batch}-{turn}.parquet")
                piece.write_parquet(path, compression="lz4", statistics=False)
        return cls([scan(pieces[batch]) for batch in sorted(pieces)], scratch)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        return (table.collect() for table in self.tables)

    @property
    def whole(self) -> pl.LazyFrame:
        """All batches as one table, for a query that sums it up."""
        return pl.concat(self.tables)

    def filter(self, condition: pl.Expr) -> Self:
        """The rows that meet a `condition`, which is tested each time that they are read."""
        return replace(self, tables=[table.filter(condition) for table in self.tables])

    def where(self, masks: list[pl.Series]) -> Self:
        """The rows of each batch that are true in its mask."""
        pairs = zip(self.tables, masks, strict=True)
        return replace(self, tables=[table.filter(pl.lit(mask)) for table, mask in pairs])

    def changed(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Self:
        """The batches after a `change`, which is made once."""
        if len(self.tables) == 1:
            return replace(self, tables=[change(next(iter(self))).lazy()])
        folder = Path(mkdtemp(dir=self.scratch))
        stored = (write_batches(folder / str(n), [change(rows)]) for n, rows in enumerate(self))
        return replace(self, tables=list(stored))
