"""From rows to each user's events in order, alike for training and for serving."""

import polars as pl

from ..settings import DatasetSettings
from ..sources import merge_sets, not_empty, numbered, stable_order

# A number that rises with the time, and among equal times with the order.
_TIME, _TURN = (pl.col(c).rank("dense").fill_null(0).cast(pl.Int64) for c in ("timestamp", "order"))
MOMENT = _TIME * pl.len() + _TURN
# An event's number among its user's, where those stand together.
_ROW = pl.int_range(pl.len())
POSITION = _ROW - (_ROW * pl.col("user_id").ne_missing(pl.col("user_id").shift())).cum_max()


def in_order(events: pl.DataFrame) -> pl.DataFrame:
    """By user, then time, then order. Ties stay in file order."""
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
    """Rows as events: those without a behaviour go, and those of one visit to an item merge."""
    if "behaviours" not in events or settings.behaviour_kinds is None:
        return events
    return merge_sets(in_order(not_empty(events)), settings).drop("position")
