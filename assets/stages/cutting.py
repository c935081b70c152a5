"""Assigns each event to a part of the split: train, valid, test or history."""

from collections.abc import Iterator, Sequence

import polars as pl

from ..settings import RANDOM_SPLITS, DatasetSettings, Split
from ..sources import in_batches_of_users
from .leakage import IS_TARGET
from .random_splits import assign_at_random, carve_at_random, is_carved_for_validation, share_ends
from .sessions import assign_sessions


def time_cuts(events: pl.LazyFrame, split: Split) -> list[int]:
    """When validation and test begin for everyone, in microseconds since 1970."""
    times = events.select(pl.col("timestamp").dt.epoch("us")).collect().to_series()
    ordered = times.to_numpy(writable=True)
    ranks = [min(int(len(times) * end), len(times) - 1) for end in share_ends(split)]
    ordered.partition(ranks)
    return [int(ordered[rank]) for rank in ranks]


def in_batches_to_split(
    sequences: pl.LazyFrame, settings: DatasetSettings
) -> Iterator[pl.DataFrame]:
    """Batches of whole users, or one batch of all if the split needs that."""
    if settings.splits_user_by_user:
        return in_batches_of_users(sequences)
    return iter([sequences.collect()])


def assign_parts(
    sequences: pl.DataFrame, split: Split, cuts: Sequence[int] = (), *, has_validation: bool = False
) -> pl.DataFrame:
    """Add `part` to a batch of events that are in order and have a `position`.

    Two domains are cut as one timeline. Past the first cut, source events and those without a
    target behaviour are only `history`.

    Args:
        cuts: The `time_cuts` of all events, for a split that cuts all users at once.
        has_validation: Whether the files' own split, in any batch, has validation rows.
    """
    if split.method in RANDOM_SPLITS:
        return assign_at_random(sequences, split)
    if split.method == "column":
        return _as_given(sequences, split, carves=not has_validation)
    if split.method == "sessions":
        return assign_sessions(sequences, split, cuts)
    ends = share_ends(split)
    place, length = pl.col("position"), pl.len().over("user_id").cast(pl.Int64)
    if split.method == "global-time":
        moment = pl.col("timestamp").dt.epoch("us")
        held_out = [moment >= cut for cut in cuts]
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


def _as_given(sequences: pl.DataFrame, split: Split, *, carves: bool) -> pl.DataFrame:
    """Use the files' parts. If it `carves`, validation is taken from each user's training."""
    events, column = sequences.with_columns(part="split"), pl.col("part")
    ordered = events["timestamp"].count() or events["order"].count()
    if not ordered:
        events = events.with_columns(cold=pl.lit(None, pl.String))
        return carve_at_random(events, split) if carves else events
    if carves:
        late = (column == "train") & is_carved_for_validation(split).over("user_id", "split")
        events = events.with_columns(part=pl.when(late).then(pl.lit("valid")).otherwise(column))
    stays = (column == "train") | IS_TARGET
    return events.with_columns(part=pl.when(stays).then(column).otherwise(pl.lit("history")))
