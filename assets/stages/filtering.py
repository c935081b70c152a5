"""The k-core and length filters."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from ...models import SettingError
from ..settings import DatasetSettings
from ..sources import ITEM, numbered
from ..store import Facts
from .raw_events import counts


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

    def rules(self, counted: str = "") -> dict[str, pl.Expr]:
        """The conditions that a kept event meets, each under a label that names its setting.

        Args:
            counted: The name of a boolean column, if only the rows that are true in it count.
        """
        rules, prefix = {}, f"{counted} " if counted else ""
        rows = pl.sum(counted) if counted else pl.len()
        trivial = 0 if counted else 1  # a threshold that everyone with an event reaches

        def of_counted(column: str) -> pl.Expr:
            return pl.col(column).filter(counted) if counted else pl.col(column)

        cores = ("item", "user", self.item_core), ("user", "item", self.user_core)
        for side, other, least in cores:
            size, unit = rows, f"{prefix}events"
            if self.count == "distinct":
                size, unit = of_counted(f"{other}_id").n_unique(), f"distinct {prefix}{other}s"
            if least > trivial:
                rules[f"{side}s with {least}+ {unit} (core)"] = size.over(f"{side}_id") >= least
        if self.min_length > trivial:
            label = f"users with {self.min_length}+ {prefix}events (min_length)"
            rules[label] = rows.over("user_id") >= self.min_length
        if self.min_targets:
            label = f"users with {self.min_targets}+ {prefix}target events (min_targets)"
            rules[label] = of_counted("has_target").sum().over("user_id") >= self.min_targets
        return rules


def filter_events(
    events: pl.DataFrame, thresholds: Thresholds, cut: int | None = None
) -> tuple[pl.DataFrame, list[Facts]]:
    """Filter to a fixed point. Returns what is kept, and the counts after each step.

    With a `cut`, in microseconds since 1970, only the events before it are counted. Later ones stay
    if their user and their item do.
    """
    user, domain, item = (numbered(events[column]) for column in ("user_id", *ITEM))
    wanted = [pl.col("^has_target$")]
    if cut is not None:
        wanted.append((pl.col("timestamp").dt.epoch("us") < cut).alias("training"))
    ids = events.select(user, item + domain * len(item), *wanted, domain=None).with_row_index()
    rules = thresholds.rules("" if cut is None else "training")
    funnel, rounds, before = list[Facts](), 0, -1
    while before != len(ids):
        before, rounds = len(ids), rounds + 1
        for label, rule in rules.items():
            if (kept := ids.filter(rule)).is_empty():
                raise _nothing_left(label, rounds, counts(ids), counts(events))
            ids = kept
            if rounds == 1:
                funnel.append({"step": label, **counts(ids)})
    if rounds > 2:
        funnel.append({"step": f"repeated until stable ({rounds - 1} rounds)", **counts(ids)})
    stays = pl.repeat(False, len(events), eager=True).scatter(ids["index"], True)
    return events.filter(stays), funnel


def _nothing_left(label: str, rounds: int, last: Facts, read: Facts) -> SettingError:
    told = "{events:,} events, {users:,} users and {items:,} items"
    return SettingError(
        f"The filter leaves nothing: in round {rounds} there are no {label}. Before that step "
        f"there were {told.format(**last)}, of {told.format(**read)} read. Lower filter.core or "
        "filter.min_length in the dataset's file; 0 turns either off."
    )
