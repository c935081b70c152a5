"""The checks that no held-out event leaks into training."""

from collections.abc import Iterator

import pandera.polars as pa
import polars as pl

from ...models import NextstopError
from ..sources import EVENT, ITEM, in_batches_of_users, repeated
from ..store import PARTS, TableRule, rule
from .ordering import MOMENT

_ORDER = pl.col("part").replace_strict(PARTS, default=None)
_SCORED_OR_LEARNT = pl.col("part") != "history"
_SCORED = pl.col("part").is_in(["valid", "test"])
# What recommendations are for: the target domain's events, with a target behaviour if any is named.
IS_TARGET = pl.all_horizontal(pl.col("^(is|has)_target$"))
_STARTS, _ENDS = (pl.col("session").ne_missing(pl.col("session").shift(by)) for by in (1, -1))


def ends_known_session(events: pl.DataFrame, trains: pl.Expr) -> pl.Series:
    """Which events are the last of their session, with a user and an item that training knows.

    As in STHGCN, the first event of a training session makes neither known, since nothing in its
    session predicts it.
    """
    marked, is_known = events.with_columns(predicted=trains & ~_STARTS), pl.col("predicted").any()
    ends = _ENDS & is_known.over("user_id") & is_known.over(ITEM) & IS_TARGET
    return marked.select(ends).to_series()


class NoLeakage(pa.DataFrameModel):
    """Unless assigned at random, the parts are in order: across all users, if cut by time."""

    part: str

    @pa.dataframe_check(error="each user's parts in the order train, valid, test")
    def parts_in_order(cls, data: pa.PolarsData) -> pl.LazyFrame:
        in_order = "cold" not in data.lazyframe.collect_schema()
        order = pl.when(_SCORED_OR_LEARNT & in_order).then(_ORDER)
        return data.lazyframe.select((order == order.cum_max()).fill_null(True).over("user_id"))

    @pa.dataframe_check(error="no event in two parts")
    def parts_disjoint(cls, data: pa.PolarsData) -> pl.LazyFrame:
        rows = data.lazyframe.collect()
        return (repeated(rows, EVENT) == repeated(rows, [*EVENT, "part"])).to_frame().lazy()


def _are_apart_in_time(events: pl.LazyFrame) -> bool:
    time, learnt_or_scored = pl.col("timestamp"), events.filter("global_time", _SCORED_OR_LEARNT)
    spans = learnt_or_scored.group_by("part").agg(first=time.min(), last=time.max()).collect()
    return bool(spans.sort(_ORDER).select((pl.col("first") > pl.col("last").shift()).all()).item())


PARTS_APART_IN_TIME = TableRule(
    "if all are cut at once, each part ends before the next begins", _are_apart_in_time
)


def in_batches_to_check(events: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """Batches of whole users, unless sessions or random parts tie the users to each other."""
    if {"session", "cold"} & set(events.collect_schema()):
        return iter([events.collect()])
    return in_batches_of_users(events)


class NoFutureSource(pa.DataFrameModel):
    """No source event is learnt from once its user's held-out events have begun, or is scored."""

    part: str

    @pa.dataframe_check(error="no source event in training after its user's first held-out event")
    def source_trains_before(cls, data: pa.PolarsData) -> pl.LazyFrame:
        if data.lazyframe.select(pl.all("is_target")).collect().item():
            return pl.LazyFrame({"sound": [True]})
        held_out, moment = pl.col("part") != "train", pl.col("moment")
        cut = moment.filter(held_out).min().over("user_id")
        sound = pl.col("is_target") | held_out | (moment <= cut).fill_null(True)
        return data.lazyframe.with_columns(moment=MOMENT).select(sound)

    source_is_history = rule("no source event that is scored", pl.col("is_target") | ~_SCORED)


class ScoredTargets(pa.DataFrameModel):
    """Held-out events are scored if and only if they are what recommendations are for."""

    part: str

    scored_are_wanted = rule("a target behaviour in every scored event", IS_TARGET | ~_SCORED)

    @pa.dataframe_check(error="no history event that should have been scored")
    def wanted_are_scored(cls, data: pa.PolarsData) -> pl.LazyFrame:
        if "session" in data.lazyframe.collect_schema():
            trains = pl.col("part") == "train"
            wanted = ends_known_session(data.lazyframe.collect(), trains)
            return data.lazyframe.select(trains | _SCORED.eq(wanted))
        by_the_file = pl.any_horizontal(False, pl.col("^split$") == "history")
        return data.lazyframe.select(_SCORED_OR_LEARNT | ~IS_TARGET | by_the_file)


def require_parts_in_order(events: pl.LazyFrame, column: str | None) -> None:
    order = pl.when(_SCORED_OR_LEARNT).then(_ORDER)
    batches = in_batches_of_users(events.select("user_id", "item_id", "part"))
    is_late = (order < order.cum_max()).over("user_id")
    if len(late := pl.concat(batch.filter(is_late) for batch in batches)):
        user, item, part = late.row(0)
        raise NextstopError(
            f"The column {column!r} puts {len(late):,} event(s) in an earlier part than one before "
            f"them, such as user {user!r} at {item!r} in {part}. A model would see the future: "
            "mend the column, or choose another split.method."
        )


def require_pairs_in_one_part(events: pl.DataFrame) -> None:
    if len(twice := events.filter(pl.n_unique("split").over("user_id", "item_id") > 1)):
        user, item = twice.select("user_id", "item_id").row(0)
        parts = " and ".join(twice.filter(user_id=user, item_id=item)["split"].sort())
        raise NextstopError(
            f"{len(twice):,} rows put a user's item in two parts, such as user {user!r} with "
            f"{item!r} in {parts}. A model would be tested on what it has learnt: mend the files, "
            "or choose another split.method."
        )


class AssignedApart(pa.DataFrameModel):
    """Where pairs are assigned at random, each is in one part, and nothing cold is in training."""

    part: str

    @pa.dataframe_check(error="all of a user's events at an item in one part")
    def pairs_whole(cls, data: pa.PolarsData) -> pl.LazyFrame:
        if "cold" not in data.lazyframe.collect_schema():
            return pl.LazyFrame({"sound": [True]})
        return data.lazyframe.select(pl.n_unique("part").over("user_id", "item_id") == 1)

    @pa.dataframe_check(error="all events of a cold item or user in one held-out part")
    def cold_held_out(cls, data: pa.PolarsData) -> pl.LazyFrame:
        if "cold" not in data.lazyframe.collect_schema():
            return pl.LazyFrame({"sound": [True]})
        held_out = (pl.n_unique("part") == 1) & (pl.col("part") != "train")
        sides = (
            (pl.col("cold") != side) | held_out.over(f"{side}_id") for side in ("item", "user")
        )
        return data.lazyframe.select(pl.all_horizontal(sides).fill_null(True))
