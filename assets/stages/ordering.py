"""Turns rows into each user's ordered events, in the same way for training and for serving."""

import polars as pl

from ..settings import DatasetSettings
from ..sources import HAS_SOME_BEHAVIOUR, merge_sets, numbered, stable_order

# A number that rises with the time, and among equal times with the order.
_TIME, _TURN = (pl.col(c).rank("dense").fill_null(0).cast(pl.Int64) for c in ("timestamp", "order"))
MOMENT = _TIME * pl.len() + _TURN
# An event's index in its user's history, in a table that is sorted by user.
_ROW = pl.int_range(pl.len())
POSITION = _ROW - (_ROW * pl.col("user_id").ne_missing(pl.col("user_id").shift())).cum_max()


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """Sort by user, time and order, and add each event's `position`. Ties stay in file order."""
    order = stable_order([numbered(events["user_id"]), events["timestamp"], events["order"]])
    ordered = pl.DataFrame([column.rechunk().gather(order) for column in events])
    return ordered.with_columns(position=POSITION)


def rated_well(events: pl.DataFrame, settings: DatasetSettings) -> pl.DataFrame:
    """The events that reach `filter.min_rating`, if it is set."""
    least = settings.filter.min_rating
    if least is None or "rating" not in events:  # what is stored may predate the setting
        return events
    return events.filter(pl.col("rating") >= least)


def as_sets(events: pl.DataFrame, settings: DatasetSettings) -> pl.DataFrame:
    """Drop the rows without a behaviour, and merge those of one visit to an item into one event."""
    kinds = settings.behaviour_kinds
    if "behaviours" not in events or kinds is None:
        return events
    ordered = in_order(events.filter(HAS_SOME_BEHAVIOUR))
    return merge_sets(ordered, kinds, settings.columns).drop("position")
