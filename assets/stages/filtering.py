"""The k-core and length filters."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...models import SettingError
from ...models.data import Ints
from ..settings import DatasetSettings
from ..sources import ITEM, Side, numbered, row_counts
from ..store import Facts
from .user_batches import UserBatches

Mask = NDArray[np.bool_]


class Tally(NamedTuple):
    """What is counted for each user or each item.

    Attributes:
        rows: `all`, or of the rows that the filter may see: the `events`, the first of each of the
            `pairs` of a user and an item, or the `targets`.
    """

    side: Side
    rows: Literal["all", "events", "pairs", "targets"] = "all"


class Rule(NamedTuple):
    """A kept user or item has a `tally` of at least `least`. The `label` names the setting."""

    label: str
    tally: Tally
    least: int


@dataclass(frozen=True)
class Thresholds:
    """The filter's settings, with their defaults filled in."""

    item_core: int
    user_core: int
    min_length: int
    count: str = "events"
    min_targets: int = 0

    @classmethod
    def of(cls, settings: DatasetSettings) -> Self:
        given = settings.filter
        return cls(
            given.core if given.item_core is None else given.item_core,
            given.core if given.user_core is None else given.user_core,
            settings.min_length,
            given.count,
            given.min_targets or 0,
        )

    def rules(self, *, training_only: bool) -> Iterator[Rule]:
        """The rules that can drop something, in the order in which they are applied."""
        which = "training " * training_only
        trivial = 0 if training_only else 1  # a threshold that everyone with an event reaches
        cores: dict[Side, int] = {"item": self.item_core, "user": self.user_core}
        for (side, least), other in zip(cores.items(), reversed(cores), strict=True):
            tally, unit = Tally(side, "events"), f"{which}events"
            if self.count == "distinct":
                tally, unit = Tally(side, "pairs"), f"distinct {which}{other}s"
            if least > trivial:
                yield Rule(f"{side}s with {least}+ {unit} (core)", tally, least)
        if (least := self.min_length) > trivial:
            label = f"users with {least}+ {which}events (min_length)"
            yield Rule(label, Tally("user", "events"), least)
        if least := self.min_targets:
            label = f"users with {least}+ {which}target events (min_targets)"
            yield Rule(label, Tally("user", "targets"), least)


def filter_events(
    events: UserBatches, thresholds: Thresholds, cut: int | None = None
) -> tuple[UserBatches, list[Facts]]:
    """Filter to a fixed point. Returns what is kept, and the counts after each step.

    With a `cut`, in microseconds since 1970, only the events before it are counted. Later ones stay
    if their user and their item do.
    """
    if not (rules := list(thresholds.rules(training_only=cut is not None))):
        return events, []
    ledger = _Ledger(events, {rule.tally for rule in rules}, cut)
    funnel, rounds, before, read = list[Facts](), 0, None, ledger.counts()
    while before != (last := ledger.counts()):
        before, rounds = last, rounds + 1
        for rule in rules:
            ledger.enforce(rule)
            if not (left := ledger.counts())["events"]:
                raise _nothing_left(rule.label, rounds, last, read)
            last = left
            if rounds == 1:
                funnel.append({"step": rule.label, **left})
    if rounds > 2:
        funnel.append({"step": f"repeated until stable ({rounds - 1} rounds)", **last})
    return events.where([pl.Series(batch.kept) for batch in ledger.batches]), funnel


class _Numbers(NamedTuple):
    """A batch's rows: the numbers of their users and items, where each counts, and which remain."""

    ids: dict[Side, NDArray[np.uint32]]
    counted: dict[str, Mask]
    kept: Mask


class _Ledger:
    """The tallies of all users and items, which are kept up to date as rows are dropped.

    It holds about ten bytes for each event. Rows only ever go with their whole user or item, so a
    pair never loses its first row and keeps others.
    """

    def __init__(self, events: UserBatches, tallies: Iterable[Tally], cut: int | None) -> None:
        items = row_counts(table.select(ITEM).collect() for table in events.tables)
        items = items.drop("len").with_row_index("item")
        self.batches, users = list[_Numbers](), 0
        for table in events.tables:
            self.batches.append(batch := _numbers(table, items, users, tallies, cut))
            users = int(batch.ids["user"].max(initial=users)) + 1
        sizes = {"user": users, "item": len(items)}
        self.tallies: dict[Tally, Ints] = {
            each: np.zeros(sizes[each.side], np.int64)
            for each in (*tallies, Tally("user"), Tally("item"))
        }
        for batch in self.batches:
            self._add(batch, slice(None), 1)

    def counts(self) -> Facts:
        users, items = self.tallies[Tally("user")], self.tallies[Tally("item")]
        sizes = {"events": users, "users": users > 0, "items": items > 0}
        return {name: int(each.sum()) for name, each in sizes.items()}

    def enforce(self, rule: Rule) -> None:
        """Drop the rows of all who fall short of the `rule` now."""
        side = rule.tally.side
        falls_short = (self.tallies[rule.tally] < rule.least) & (self.tallies[Tally(side)] > 0)
        for batch in self.batches if falls_short.any() else ():
            rows = np.flatnonzero(falls_short[batch.ids[side]] & batch.kept)
            batch.kept[rows] = False
            self._add(batch, rows, -1)

    def _add(self, batch: _Numbers, rows: Ints | slice, amount: int) -> None:
        for (side, which), sums in self.tallies.items():
            ids = batch.ids[side][rows]
            counted = ids[batch.counted[which][rows]] if which in batch.counted else ids
            np.add.at(sums, counted, amount)


def _numbers(
    table: pl.LazyFrame, items: pl.DataFrame, users: int, tallies: Iterable[Tally], cut: int | None
) -> _Numbers:
    """Number a batch's users from `users` on, and its items as in `items`."""
    seen = pl.lit(True) if cut is None else pl.col("timestamp").dt.epoch("us") < cut
    rows = table.select("user_id", *ITEM, pl.col("^has_target$"), seen=seen).collect()
    rows = rows.join(items, ITEM, nulls_equal=True, maintain_order="left")
    rows = rows.with_columns(user=(numbered(rows["user_id"]) + users).cast(pl.UInt32))
    seen = pl.col("seen")
    marks = {
        "pairs": seen & pl.struct("user", "item", "seen").is_first_distinct(),
        "targets": seen & pl.col("has_target"),
    }
    marks |= {} if cut is None else {"events": seen}
    wanted = marks.keys() & {tally.rows for tally in tallies}
    counted = {name: rows.select(marks[name]).to_series().to_numpy() for name in wanted}
    ids: dict[Side, NDArray[np.uint32]] = {
        "user": rows["user"].to_numpy(),
        "item": rows["item"].to_numpy(),
    }
    return _Numbers(ids, counted, np.ones(len(rows), np.bool_))


def _nothing_left(label: str, rounds: int, last: Facts, read: Facts) -> SettingError:
    told = "{events:,} events, {users:,} users and {items:,} items"
    return SettingError(
        f"The filter leaves nothing: in round {rounds} there are no {label}. Before that step "
        f"there were {told.format(**last)}, of {told.format(**read)} read. Lower filter.core or "
        "filter.min_length in the dataset's file; 0 turns either off."
    )
