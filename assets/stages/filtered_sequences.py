"""`filtered_sequences`: each user's events in order, after the k-core and length filters."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import pandera.polars as pa
import polars as pl

from ...models import SettingError
from ..settings import DatasetSettings, located
from ..sources import with_some_behaviour
from ..store import Check, Facts, Schema, Stage, Task, rule
from .cutting import time_cuts
from .filtering import Thresholds, filter_events
from .ordering import POSITION, as_sets, in_order, rated_well
from .raw_events import RAW_EVENTS, Events, Timed, counts
from .sessions import in_long_sessions, without_quick_repeats

_COUNTS = ("events", "users", "items")


class Ordered(Timed):
    is_target: bool
    position: int = pa.Field(ge=0)

    @pa.dataframe_check(error="users in sorted order, each with positions 0, 1, 2, ...")
    def numbered(cls, data: pa.PolarsData) -> pl.LazyFrame:
        user = pl.col("user_id")
        counted = pl.col("position") == POSITION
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

    narrowing = rule(
        "counts that never rise", pl.all_horizontal(pl.col(_COUNTS).diff().fill_null(0) <= 0)
    )


def _shared_users(events: pl.DataFrame) -> Facts:
    """Count the users who have events in both domains, and raise if there are none."""
    sides = events.group_by("user_id").agg(pl.n_unique("is_target"))
    if not (shared := len(sides.filter(is_target=2))):
        examples = events.group_by("is_target").agg(pl.min("user_id")).sort("is_target").rows()
        names = {True: "target", False: "source"}
        found = "; ".join(f"the {names[side]} has {user!r}" for side, user in examples)
        raise SettingError(
            f"After the filter, no user has events in both domains ({found}). Users are matched by "
            "id, so spell ids alike in both, or lower filter.core."
        )
    return {"shared_users": shared}


def _inputs(task: Task) -> object:
    settings = task.dataset.settings
    rules, kinds = settings.filter, settings.behaviour_kinds
    before = [rules.ignore_items, rules.min_rating, kinds and kinds.merge_minutes]
    cuts = rules.scope == "training" or settings.split.method == "sessions"
    cut = [settings.split.changes()] if cuts else []
    repeats = [rules.repeat_minutes] if rules.repeat_minutes else []
    users = [{"ignore_users": rules.ignore_users}] if rules.ignore_users else []
    return [*before, asdict(Thresholds.of(settings)), *cut, *repeats, *users]


def _reading_steps(read: Facts) -> list[Facts]:
    """The first steps of the funnel, from the facts that `raw_events` recorded."""
    distinct = {name: read[name] for name in _COUNTS}
    sound = distinct | {"events": distinct["events"] + read["duplicates"]}
    return [
        {"step": "read", **sound, "events": sound["events"] + read["rejected"]},
        *[{"step": "less bad rows", **sound}] * bool(read["rejected"]),
        {"step": "less exact duplicates", **distinct},
    ]


def _step(funnel: list[Facts], name: str, kept: pl.DataFrame) -> pl.DataFrame:
    """Add the step `name`, which has `kept` these events, to the `funnel`."""
    if kept.is_empty():
        raise SettingError(f"no event is left after the step {name!r}.")
    funnel.append({"step": name, **counts(kept)})
    return kept


def _eligible(events: pl.DataFrame, settings: DatasetSettings, funnel: list[Facts]) -> pl.DataFrame:
    """Keep the events that go into the k-core filter, and add each step to the `funnel`."""
    step = partial(_step, funnel)
    if events["is_target"].has_nulls():
        events = step("in the source or the target domain", events.drop_nulls("is_target"))
    if ignored := settings.filter.ignore_items:
        events = step("less ignore_items", events.filter(~pl.col("item_id").is_in(ignored)))
    if ignored := settings.filter.ignore_users:
        events = step("less ignore_users", events.filter(~pl.col("user_id").is_in(ignored)))
    if (least := settings.filter.min_rating) is not None:
        if (best := events.select(pl.max("rating")).item()) < least:
            raise SettingError(
                f"filter.min_rating is {least:g}, and the best rating is {best:g}. Lower it."
            )
        events = step(f"rated {least:g} or more (min_rating)", rated_well(events, settings))
    if "behaviours" in events:
        if len(acted := with_some_behaviour(events)) < len(events):
            step("with some behaviour", acted)
        events = step("merged into behaviour sets", as_sets(events, settings))
    if minutes := settings.filter.repeat_minutes:
        name = f"less repeats within {minutes:g} minutes (repeat_minutes)"
        events = step(name, without_quick_repeats(events, minutes))
    return events


def apply_filters(
    events: pl.DataFrame, settings: DatasetSettings
) -> tuple[pl.DataFrame, list[Facts], list[int] | None]:
    """Return the events that are kept, the counts after each step, and any `time_cuts` used."""
    funnel: list[Facts] = []
    eligible = _eligible(events, settings, funnel)
    cuts = time_cuts(eligible, settings.split) if settings.filter.scope == "training" else None
    kept, steps = filter_events(eligible, Thresholds.of(settings), cuts[0] if cuts else None)
    funnel += steps
    if (split := settings.split).method == "sessions":
        name = f"in sessions of {split.least_session}+ events (min_session)"
        cuts = time_cuts(kept := _step(funnel, name, in_long_sessions(kept, split)), split)
        kept = _step(
            funnel, "the same, once the split has cut them", in_long_sessions(kept, split, cuts)
        )
    return kept, funnel, cuts


def _build(task: Task, folder: Path) -> Facts:
    raw, dataset = RAW_EVENTS.require(task), task.dataset
    with located(dataset.path):
        events, steps, cuts = apply_filters(raw.table("events"), dataset.settings)
        shared = _shared_users(events) if dataset.settings.domains else {}
    funnel = _reading_steps(raw.facts) + steps
    in_order(events).write_parquet(folder / "sequences.parquet", compression="lz4")
    pl.DataFrame(funnel).write_parquet(folder / "funnel.parquet")
    return {name: funnel[-1][name] for name in _COUNTS} | shared | {"cuts": cuts}


FILTERED_SEQUENCES = Stage(
    name="filtered_sequences",
    description="Each user's events in order, filtered to a fixed point.",
    version=1,
    upstream=(RAW_EVENTS,),
    inputs=_inputs,
    build=_build,
    checks=(Check("sequences", "sequences", Sequences), Check("funnel", "funnel", Funnel)),
    previews=("sequences", "funnel"),
)
