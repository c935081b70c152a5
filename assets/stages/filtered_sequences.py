"""`filtered_sequences`: each user's events in order, after the k-core and length filters."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import pandera.polars as pa
import polars as pl

from ...models.errors import NextstopError
from ..checks import Check, Schema
from ..reading.domains import ITEM
from ..settings.dataset import DatasetSettings
from ..stage import Stage, Task
from ..store import Facts
from .raw_events import RAW_EVENTS, Events, Timed, counts

# A number that rises with the time, and among equal times with the order.
MOMENT = pl.struct("timestamp", "order").rank("dense").cast(pl.Int64)


class Ordered(Timed):
    is_target: bool
    position: int = pa.Field(ge=0)

    @pa.dataframe_check(error="users in sorted order, each with positions 0, 1, 2, ...")
    def numbered(cls, data: pa.PolarsData) -> pl.LazyFrame:
        user = pl.col("user_id")
        counted = pl.col("position") == pl.int_range(pl.len()).over(user)
        return data.lazyframe.select(counted & (user >= user.shift()).fill_null(True))

    @pa.dataframe_check(error="each user's events in time order")
    def in_time_order(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return data.lazyframe.select((pl.col("position") == 0) | (MOMENT.diff() >= 0))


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
    item = pl.struct(ITEM).rank("dense")
    ids = events.select(pl.col("user_id").rank("dense"), item_id=item, domain=None).with_row_index()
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
    """By user, then time, then order. Ties stay in file order."""
    ordered = events.sort("user_id", "timestamp", "order", maintain_order=True)
    return ordered.with_columns(position=pl.int_range(pl.len()).over("user_id"))


def _nothing_left(label: str, rounds: int, last: Facts, read: Facts) -> NextstopError:
    told = "{events:,} events, {users:,} users and {items:,} items"
    return NextstopError(
        f"The filter leaves nothing: in round {rounds} there are no {label}. Before that step "
        f"there were {told.format(**last)}, of {told.format(**read)} read. Lower filter.core or "
        "filter.min_length in the dataset's file; 0 turns either off."
    )


def _shared_users(events: pl.DataFrame) -> Facts:
    sides = events.group_by("user_id").agg(pl.n_unique("is_target"))
    if not (shared := len(sides.filter(is_target=2))):
        examples = events.group_by("is_target").agg(pl.min("user_id")).sort("is_target").rows()
        found = "; ".join(
            f"the {'target' if side else 'source'} has {id!r}" for side, id in examples
        )
        raise NextstopError(
            f"After the filter, no user has events in both domains ({found}). Users are matched by "
            "id, so spell ids alike in both, or lower filter.core."
        )
    return {"shared_users": shared}


def _build(task: Task, folder: Path) -> Facts:
    raw = RAW_EVENTS.require(task)
    events = raw.table("events")
    inside = events.drop_nulls("is_target")
    try:
        kept, steps = filter_events(inside, Thresholds.of(task.dataset.settings))
        shared = _shared_users(kept) if task.dataset.settings.domains else {}
    except NextstopError as error:
        raise NextstopError(
            f"{task.dataset.workspace.dataset_path(task.dataset.name)}: {error}"
        ) from None
    if len(inside) < len(events):
        steps.insert(0, {"step": "in the source or the target domain", **counts(inside)})
    distinct = counts(events)
    read = distinct | {"events": len(events) + raw.facts["duplicates"]}
    funnel = [{"step": "read", **read}, {"step": "less exact duplicates", **distinct}, *steps]
    in_order(kept).write_parquet(folder / "sequences.parquet")
    pl.DataFrame(funnel).write_parquet(folder / "funnel.parquet")
    return counts(kept) | shared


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
