"""`filtered_sequences`: each user's events in order, after the k-core and length filters."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import pandera.polars as pa
import polars as pl

from ...models.errors import NextstopError
from ..checks import Check, Schema
from ..settings.dataset import DatasetSettings
from ..stage import Stage, Task
from ..store import Facts
from .raw_events import RAW_EVENTS, Events, Timed, counts


class Ordered(Timed):
    position: int = pa.Field(ge=0)

    @pa.dataframe_check(error="users in sorted order, each with positions 0, 1, 2, ...")
    def numbered(cls, data: pa.PolarsData) -> pl.LazyFrame:
        user = pl.col("user_id")
        counted = pl.col("position") == pl.int_range(pl.len()).over(user)
        return data.lazyframe.select(counted & (user >= user.shift()).fill_null(True))

    @pa.dataframe_check(error="each user's events in time order")
    def in_time_order(cls, data: pa.PolarsData) -> pl.LazyFrame:
        time = pl.col("timestamp")
        return data.lazyframe.select((pl.col("position") == 0) | (time >= time.shift()))


class Sequences(Ordered, Events):
    """Each user's events are valid, in time order and numbered from 0."""


class Funnel(Schema):
    """Each step leaves something, and no more than the step before."""

    step: str
    events: int = pa.Field(gt=0)
    users: int = pa.Field(gt=0)
    items: int = pa.Field(gt=0)

    @pa.dataframe_check(error="counts that never rise")
    def narrowing(cls, data: pa.PolarsData) -> pl.LazyFrame:
        change = pl.col("events", "users", "items").diff().fill_null(0)
        return data.lazyframe.select(pl.all_horizontal(change <= 0))


@dataclass(frozen=True)
class Thresholds:
    """The filter's settings, with their defaults filled in."""

    item_core: int
    user_core: int
    min_length: int
    count: str = "events"

    @classmethod
    def of(cls, settings: DatasetSettings) -> Self:
        given = settings.filter
        return cls(
            given.core if given.item_core is None else given.item_core,
            given.core if given.user_core is None else given.user_core,
            settings.min_length,
            given.count,
        )

    def rules(self) -> dict[str, pl.Expr]:
        """What must hold of a kept event, by a label that names the setting."""
        rules = {}
        for own, other, least in (
            ("item", "user", self.item_core),
            ("user", "item", self.user_core),
        ):
            size, unit = pl.len(), "events"
            if self.count == "distinct":
                size, unit = pl.col(f"{other}_id").n_unique(), f"distinct {other}s"
            if least > 1:
                rules[f"{own}s with {least}+ {unit} (core)"] = size.over(f"{own}_id") >= least
        if self.min_length > 1:
            label = f"users with {self.min_length}+ events (min_length)"
            rules[label] = pl.len().over("user_id") >= self.min_length
        return rules


def filter_events(events: pl.DataFrame, thresholds: Thresholds) -> tuple[pl.DataFrame, list[Facts]]:
    """Filter to a fixed point. Returns what is kept, and the counts after each step."""
    ids = events.select(pl.col("user_id", "item_id").rank("dense")).with_row_index()
    rules, funnel, rounds, before = thresholds.rules(), list[Facts](), 0, -1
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
    return events[ids["index"]], funnel


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """By user, then time. Equal times stay in file order."""
    ordered = events.sort("user_id", "timestamp", maintain_order=True)
    return ordered.with_columns(position=pl.int_range(pl.len()).over("user_id"))


def _nothing_left(label: str, rounds: int, last: Facts, read: Facts) -> NextstopError:
    told = "{events:,} events, {users:,} users and {items:,} items"
    return NextstopError(
        f"The filter leaves nothing: in round {rounds} there are no {label}. Before that step "
        f"there were {told.format(**last)}, of {told.format(**read)} read. Lower filter.core or "
        "filter.min_length in the dataset's file; 0 turns either off."
    )


def _build(task: Task, folder: Path) -> Facts:
    raw = RAW_EVENTS.require(task)
    events = raw.table("events")
    try:
        kept, steps = filter_events(events, Thresholds.of(task.dataset.settings))
    except NextstopError as error:
        raise NextstopError(
            f"{task.dataset.workspace.dataset_path(task.dataset.name)}: {error}"
        ) from None
    distinct = counts(events)
    read = distinct | {"events": len(events) + raw.facts["duplicates"]}
    funnel = [{"step": "read", **read}, {"step": "less exact duplicates", **distinct}, *steps]
    in_order(kept).write_parquet(folder / "sequences.parquet")
    pl.DataFrame(funnel).write_parquet(folder / "funnel.parquet")
    return counts(kept)


FILTERED_SEQUENCES = Stage(
    name="filtered_sequences",
    description="Each user's events in order, filtered to a fixed point.",
    version=1,
    upstream=(RAW_EVENTS,),
    inputs=lambda task: asdict(Thresholds.of(task.dataset.settings)),
    build=_build,
    checks=(Check("sequences", "sequences", Sequences), Check("funnel", "funnel", Funnel)),
    previews=("funnel", "sequences"),
)
