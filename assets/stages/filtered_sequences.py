"""`filtered_sequences`: each user's events in order, after the k-core and length filters."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandera.polars as pa
import polars as pl

from ...models import SettingError
from ..settings import DatasetSettings, located
from ..sources import (
    HAS_SOME_BEHAVIOUR,
    duplicates,
    in_batches_of_users,
    length,
    require_rows,
    write_batches,
)
from ..store import Check, Facts, Schema, Stage, TableRule, Task, rule
from .cutting import time_cuts
from .filtering import Thresholds, filter_events
from .ordering import POSITION, as_sets, in_order, rated_well
from .raw_events import ONLY_ONCE, PLACED_IN_TIME, RAW_EVENTS, Events, Timed, counts
from .sessions import in_long_sessions, without_quick_repeats
from .user_batches import UserBatches

_COUNTS = ("events", "users", "items")


def _has_sorted_users(events: pl.LazyFrame) -> bool:
    user = pl.col("user_id")
    return bool(events.select((user >= user.shift()).all()).collect().item())


# What the schema `Ordered` cannot tell from one batch.
ORDERED_ACROSS = (PLACED_IN_TIME, TableRule("users in sorted order", _has_sorted_users))


class Ordered(Timed):
    is_target: bool
    position: int = pa.Field(ge=0)

    numbered = rule("each user with positions 0, 1, 2, ...", pl.col("position") == POSITION)

    @pa.dataframe_check(error=ONLY_ONCE)
    def no_duplicates(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return (~duplicates(data.lazyframe.collect())).to_frame().lazy()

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


def _shared_users(events: pl.LazyFrame) -> Facts:
    """Count the users who have events in both domains, and raise if there are none."""
    sides = events.select("user_id", "is_target").unique().collect()
    if not (shared := len(sides) - sides["user_id"].n_unique()):
        examples = sides.group_by("is_target").agg(pl.min("user_id")).sort("is_target").rows()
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


def _step(funnel: list[Facts], name: str, kept: UserBatches) -> UserBatches:
    """Add the step `name`, which has `kept` these events, to the `funnel`."""
    if not (left := counts(kept.whole))["events"]:
        raise SettingError(f"no event is left after the step {name!r}.")
    funnel.append({"step": name, **left})
    return kept


def _eligible(events: UserBatches, settings: DatasetSettings, funnel: list[Facts]) -> UserBatches:
    """Keep the events that go into the k-core filter, and add each step to the `funnel`."""
    step, in_a_domain = partial(_step, funnel), pl.col("is_target").is_not_null()
    if settings.domains and length(events.filter(~in_a_domain).whole):
        events = step("in the source or the target domain", events.filter(in_a_domain))
    if ignored := settings.filter.ignore_items:
        events = step("less ignore_items", events.filter(~pl.col("item_id").is_in(ignored)))
    if ignored := settings.filter.ignore_users:
        events = step("less ignore_users", events.filter(~pl.col("user_id").is_in(ignored)))
    if (least := settings.filter.min_rating) is not None:
        if (best := events.whole.select(pl.max("rating")).collect().item()) < least:
            raise SettingError(
                f"filter.min_rating is {least:g}, and the best rating is {best:g}. Lower it."
            )
        rated = events.changed(partial(rated_well, settings=settings))
        events = step(f"rated {least:g} or more (min_rating)", rated)
    if settings.behaviour_kinds:
        if length(events.filter(~HAS_SOME_BEHAVIOUR).whole):
            step("with some behaviour", events.filter(HAS_SOME_BEHAVIOUR))
        merged = events.changed(partial(as_sets, settings=settings))
        events = step("merged into behaviour sets", merged)
    if minutes := settings.filter.repeat_minutes:
        name = f"less repeats within {minutes:g} minutes (repeat_minutes)"
        events = step(name, events.changed(partial(without_quick_repeats, minutes=minutes)))
    return events


def apply_filters(
    events: pl.LazyFrame, settings: DatasetSettings, scratch: Path
) -> tuple[UserBatches, list[Facts], list[int] | None]:
    """Return the events that are kept, the counts after each step, and any `time_cuts` used.

    The batches of a large dataset are files in the folder `scratch`.
    """
    require_rows(length(events), "The last file", settings)  # the split may have been changed
    funnel, split = list[Facts](), settings.split
    eligible = _eligible(UserBatches.of(events, scratch), settings, funnel)
    cuts = time_cuts(eligible.whole, split) if settings.filter.scope == "training" else None
    kept, steps = filter_events(eligible, Thresholds.of(settings), cuts[0] if cuts else None)
    funnel += steps
    if split.method == "sessions":
        name = f"in sessions of {split.least_session}+ events (min_session)"
        kept = _step(funnel, name, kept.changed(partial(in_long_sessions, split=split)))
        cuts = time_cuts(kept.whole, split)
        once_cut = kept.changed(partial(in_long_sessions, split=split, cuts=cuts))
        kept = _step(funnel, "the same, once the split has cut them", once_cut)
    return kept, funnel, cuts


def _build(task: Task, folder: Path) -> Facts:
    raw, dataset = RAW_EVENTS.require(task), task.dataset
    with TemporaryDirectory(dir=folder) as scratch, located(dataset.path):
        events, steps, cuts = apply_filters(raw.scan("events"), dataset.settings, Path(scratch))
        shared = _shared_users(events.whole) if dataset.settings.domains else {}
        write_batches(folder / "sequences.parquet", map(in_order, events))
    funnel = _reading_steps(raw.facts) + steps
    pl.DataFrame(funnel).write_parquet(folder / "funnel.parquet")
    return {name: funnel[-1][name] for name in _COUNTS} | shared | {"cuts": cuts}


FILTERED_SEQUENCES = Stage(
    name="filtered_sequences",
    description="Each user's events in order, filtered to a fixed point.",
    version=1,
    upstream=(RAW_EVENTS,),
    inputs=_inputs,
    build=_build,
    checks=(
        Check("sequences", "sequences", Sequences, in_batches_of_users, ORDERED_ACROSS),
        Check("funnel", "funnel", Funnel),
    ),
    previews=("sequences", "funnel"),
)
