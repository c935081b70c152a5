"""The split `sessions`, which papers on next-place recommendation report.

A session is a run of one user's events without a gap longer than `split.gap_hours`. All users are
cut at the same two instants, and a session that spans one of them becomes two.
"""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from ..settings import Split
from ..sources import ITEM
from .leakage import ends_known_session
from .ordering import in_order

_TIME = pl.col("timestamp")
_GAP = pl.when(pl.col("user_id") == pl.col("user_id").shift()).then(_TIME.diff())


def without_quick_repeats(events: pl.DataFrame, minutes: float) -> pl.DataFrame:
    """Drop each event that follows its user's last one, at the same item, within `minutes`."""
    same_item = pl.all_horizontal(pl.col(ITEM).eq_missing(pl.col(ITEM).shift()))
    is_quick = _GAP.lt(timedelta(minutes=minutes)).fill_null(False)
    return in_order(events).filter(~(same_item & is_quick)).drop("position")


def in_long_sessions(events: pl.DataFrame, split: Split, cuts: Sequence[int] = ()) -> pl.DataFrame:
    """Keep the sessions that have enough events, after ending them at any `cuts`."""
    numbered = in_order(events).with_columns(session=_session(split, cuts))
    is_long = pl.len().over("session") >= split.least_session
    return numbered.filter(is_long).drop("position", "session")


def assign_sessions(sequences: pl.DataFrame, split: Split, cuts: Sequence[int]) -> pl.DataFrame:
    """Add `session` and `part`. Of a held-out session, only the last event is scored.

    Even that one is only `history` if training lacks its user or its item.
    """
    events, period = sequences.with_columns(session=_session(split, cuts)), _period(cuts)
    trains = period == 0
    part = (
        pl.when(trains)
        .then(pl.lit("train"))
        .when(~ends_known_session(events, trains))
        .then(pl.lit("history"))
        .when(period == 1)
        .then(pl.lit("valid"))
        .otherwise(pl.lit("test"))
    )
    return events.with_columns(part=part)


def _period(cuts: Sequence[int]) -> pl.Expr:
    """How many of the `cuts`, in microseconds since 1970, an event is at or past."""
    moment = _TIME.dt.epoch("us")
    return sum((moment >= cut for cut in cuts), start=moment * 0)


def _session(split: Split, cuts: Sequence[int]) -> pl.Expr:
    """The number of each event's session, in a table that is sorted by user and time."""
    goes_on = _GAP.le(split.longest_gap) & (_period(cuts).diff() == 0)
    return (~goes_on).fill_null(True).cum_sum().cast(pl.Int64)
