"""`filtered_sequences`: each user's events in order, after the k-core and length filters."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import pandera.polars as pa
import polars as pl

from ...models.errors import NextstopError
from ..checks import Check, Schema
from ..frames import numbered, stable_order
from ..reading.behaviours import merge_sets, not_empty
from ..reading.domains import ITEM
from ..settings.dataset import DatasetSettings
from ..stage import Stage, Task
from ..store import Facts
from .raw_events import RAW_EVENTS, Events, Timed, counts

# A number that rises with the time, and among equal times with the order.
_TIME, _TURN = (pl.col(c).rank("dense").fill_null(0).cast(pl.Int64) for c in ("timestamp", "order"))
MOMENT = _TIME * pl.len() + _TURN
# An event's number among its user's, where those stand together.
_ROW = pl.int_range(pl.len())
_POSITION = _ROW - (_ROW * pl.col("user_id").ne_missing(pl.col("user_id").shift())).cum_max()


class Ordered(Timed):
    is_target: bool
    position: int = pa.Field(ge=0)

    @pa.dataframe_check(error="users in sorted order, each with positions 0, 1, 2, ...")
    def numbered(cls, data: pa.PolarsData) -> pl.LazyFrame:
        user = pl.col("user_id")
        counted = pl.col("position") == _POSITION
        return data.lazyframe.select(counted & (user >= user.shift()).fill_null(True))

    @pa.check("behaviours", error="no empty set")
    def acted(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return data.lazyframe.select(pl.col(data.key).list.len() > 0)

    @pa.dataframe_check(error="each user's events in time order")
    def in_time_order(cls, data: pa.PolarsData) -> pl.LazyFrame:
        time, turn = (pl.col(c).to_physical().diff().fill_null(0) for c in ("timestamp", "order"))
        later = (time > 0) | ((time == 0) & (turn >= 0))
        return data.lazyframe.select((pl.col("position") == 0) | later)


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
        if self.min_targets:
            label = f"users with {self.min_targets}+ target events (min_targets)"
            rules[label] = pl.sum("has_target").over("user_id") >= self.min_targets
        return rules


def filter_events(events: pl.DataFrame, thresholds: Thresholds) -> tuple[pl.DataFrame, list[Facts]]:
    """Filter to a fixed point. Returns what is kept, and the counts after each step."""
    user, domain, item = (numbered(events[column]) for column in ("user_id", *ITEM))
    wanted = pl.col("^has_target$")
    ids = events.select(user, item + domain * len(item), wanted, domain=None).with_row_index()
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
    return events.filter(
        pl.repeat(False, len(events), eager=True).scatter(ids["index"], True)
    ), funnel


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """By user, then time, then order. Ties stay in file order."""
    order = stable_order([numbered(events["user_id"]), events["timestamp"], events["order"]])
    return pl.DataFrame([c.rechunk().gather(order) for c in events]).with_columns(
        position=_POSITION
    )


def rated_well(events: pl.DataFrame, settings: DatasetSettings) -> pl.DataFrame:
    """The events that reach `filter.min_rating`, if it is set."""
    least = settings.filter.min_rating
    if least is None or "rating" not in events:  # what is stored may predate the setting
        return events
    return events.filter(pl.col("rating") >= least)


def as_sets(events: pl.DataFrame, settings: DatasetSettings) -> pl.DataFrame:
    """Rows as events: those without a behaviour go, and those of one visit to an item merge."""
    if "behaviours" not in events or settings.behaviour_kinds is None:
        return events
    return merge_sets(in_order(not_empty(events)), settings).drop("position")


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


def _inputs(task: Task) -> object:
    settings = task.dataset.settings
    inputs = asdict(Thresholds.of(settings)) | settings.filter.model_dump(
        include={"min_rating", "ignore_items"}, exclude_none=True
    )
    if kinds := settings.behaviour_kinds:
        return inputs | {"merge_minutes": float(kinds.merge_minutes)}
    return {name: value for name, value in inputs.items() if name != "min_targets"}


def _build(task: Task, folder: Path) -> Facts:
    raw = RAW_EVENTS.require(task)
    distinct = {name: raw.facts[name] for name in ("events", "users", "items")}
    sound = distinct | {"events": distinct["events"] + raw.facts["duplicates"]}
    funnel = [{"step": "read", **sound, "events": sound["events"] + raw.facts["rejected"]}]
    if raw.facts["rejected"]:
        funnel.append({"step": "less bad rows", **sound})
    funnel.append({"step": "less exact duplicates", **distinct})
    events = raw.table("events").drop_nulls("is_target")
    if len(events) < distinct["events"]:
        funnel.append({"step": "in the source or the target domain", **counts(events)})
    if ignored := task.dataset.settings.filter.ignore_items:
        events = events.filter(~pl.col("item_id").is_in(ignored))
        funnel.append({"step": "less ignore_items", **counts(events)})
    if (least := task.dataset.settings.filter.min_rating) is not None:
        if (best := events.select(pl.max("rating")).item()) < least:
            raise NextstopError(
                f"filter.min_rating is {least:g}, and the best rating of {task.dataset.name} is "
                f"{best:g}. Lower it."
            )
        events = rated_well(events, task.dataset.settings)
        funnel.append({"step": f"rated {least:g} or more (min_rating)", **counts(events)})
    if "behaviours" in events:
        if len(acted := not_empty(events)) < len(events):
            funnel.append({"step": "with some behaviour", **counts(acted)})
        events = as_sets(events, task.dataset.settings)
        funnel.append({"step": "merged into behaviour sets", **counts(events)})
    try:
        events, steps = filter_events(events, Thresholds.of(task.dataset.settings))
        shared = _shared_users(events) if task.dataset.settings.domains else {}
    except NextstopError as error:
        raise NextstopError(
            f"{task.dataset.workspace.dataset_path(task.dataset.name)}: {error}"
        ) from None
    funnel += steps
    in_order(events).write_parquet(folder / "sequences.parquet", compression="lz4")
    pl.DataFrame(funnel).write_parquet(folder / "funnel.parquet")
    return {name: funnel[-1][name] for name in distinct} | shared


FILTERED_SEQUENCES = Stage(
    name="filtered_sequences",
    description="Each user's events in order, filtered to a fixed point.",
    version=1,
    upstream=(RAW_EVENTS,),
    inputs=_inputs,
    build=_build,
    checks=(Check("sequences", "sequences", Sequences), Check("funnel", "funnel", Funnel)),
    previews=("funnel", "sequences"),
)
