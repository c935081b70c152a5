"""Assigns each event to a part of the split: train, valid, test or history."""

import polars as pl

from ..settings import RANDOM_SPLITS, Split
from .leakage import IS_TARGET
from .random_splits import assign_at_random, carve_at_random, is_carved_for_validation, share_ends
from .sessions import assign_sessions


def time_cuts(events: pl.DataFrame, split: Split) -> list[int]:
    """When validation and test begin for everyone, in microseconds since 1970."""
    times = events["timestamp"].dt.epoch("us").sort()
    return [times[min(int(len(times) * end), len(times) - 1)] for end in share_ends(split)]


def assign_parts(
    sequences: pl.DataFrame, split: Split, cuts: list[int] | None = None
) -> pl.DataFrame:
    """Add `part` to events that are in order and have a `position`.

    Two domains are cut as one timeline. Past the first cut, source events and those without a
    target behaviour are only `history`. `cuts` are the `time_cuts`, if the filter has set them.
    """
    if split.method in RANDOM_SPLITS:
        return assign_at_random(sequences, split)
    if split.method == "column":
        return _as_given(sequences, split)
    if split.method == "sessions":
        return assign_sessions(sequences, split, cuts or time_cuts(sequences, split))
    ends = share_ends(split)
    place, length = pl.col("position"), pl.len().over("user_id").cast(pl.Int64)
    if split.method == "global-time":
        moment = pl.col("timestamp").dt.epoch("us")
        held_out = [moment >= cut for cut in cuts or time_cuts(sequences, split)]
    elif split.method == "leave-one-out":
        so_far = IS_TARGET.cum_sum().cast(pl.Int64).over("user_id")
        total = IS_TARGET.sum().cast(pl.Int64).over("user_id")
        held_out = [(total >= 3) & (so_far > total - last) for last in (2, 1)]
    else:
        held_out = [place >= length * end.numerator // end.denominator for end in ends]
    part = pl.when(~held_out[0]).then(pl.lit("train")).when(~IS_TARGET).then(pl.lit("history"))
    return sequences.with_columns(
        part=part.when(held_out[1]).then(pl.lit("test")).otherwise(pl.lit("valid"))
    )


def _as_given(sequences: pl.DataFrame, split: Split) -> pl.DataFrame:
    """Use the files' parts. If they have no validation, carve it from each user's training."""
    events, column = sequences.with_columns(part="split"), pl.col("part")
    ordered = events["timestamp"].count() or events["order"].count()
    carves = not (events["split"] == "valid").any()
    if not ordered:
        events = events.with_columns(cold=pl.lit(None, pl.String))
        return carve_at_random(events, split) if carves else events
    if carves:
        late = (column == "train") & is_carved_for_validation(split).over("user_id", "split")
        events = events.with_columns(part=pl.when(late).then(pl.lit("valid")).otherwise(column))
    stays = (column == "train") | IS_TARGET
    return events.with_columns(part=pl.when(stays).then(column).otherwise(pl.lit("history")))
