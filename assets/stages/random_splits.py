"""The splits that assign pairs, items or users at random, so each user has a set of targets."""

from fractions import Fraction

import numpy as np
import polars as pl

from ..settings import Split

_PAIR = ("user_id", "item_id")


def share_ends(split: Split) -> list[Fraction]:
    """Where the training and the validation part end, from 0 to 1."""
    shares = [Fraction(str(ratio)) for ratio in split.ratios]
    return [(sum(shares[:n], Fraction()) / sum(shares)).limit_denominator(10**6) for n in (1, 2)]


def assign_at_random(sequences: pl.DataFrame, split: Split) -> pl.DataFrame:
    """Add `part`, and `cold`, which is `item` or `user` where that is held out as a whole.

    Ids are shuffled from their sorted order, so the files' order changes nothing.
    """
    random, side = np.random.default_rng(split.seed), split.method.removeprefix("cold-")[:-1]
    pairs = sequences.select(_PAIR).unique().sort(_PAIR).with_columns(whole=pl.lit("train"))
    if split.method != "random":
        ids = pairs.select(f"{side}_id").unique().sort(f"{side}_id")
        assigned = ids[random.permutation(len(ids))].with_columns(whole=_parts_by_share(split))
        pairs = pairs.drop("whole").join(assigned, on=f"{side}_id", maintain_order="left")
    warm = pl.col("whole") == "train"
    pairs = pairs[random.permutation(len(pairs))].select(
        *_PAIR,
        part=pl.when(warm).then(_parts_by_share(split).over("user_id", "whole")).otherwise("whole"),
        cold=pl.when(~warm).then(pl.lit(side)),
    )
    return sequences.join(pairs, on=_PAIR, maintain_order="left")


def carve_at_random(events: pl.DataFrame, split: Split) -> pl.DataFrame:
    """Move some of each user's training pairs to validation, in the ratio of those two parts."""
    pairs = events.filter(part="train").select(_PAIR).unique().sort(_PAIR)
    shuffled = pairs[np.random.default_rng(split.seed).permutation(len(pairs))]
    marked = shuffled.with_columns(carved=is_carved_for_validation(split).over("user_id"))
    part = pl.when("carved").then(pl.lit("valid")).otherwise("part")
    joined = events.join(marked, on=_PAIR, how="left", maintain_order="left")
    return joined.with_columns(part=part).drop("carved")


def is_carved_for_validation(split: Split) -> pl.Expr:
    """Which of a user's training rows become validation: the last ones, and never the first."""
    train, valid = share_ends(split)
    share, place = train / valid, pl.int_range(pl.len())
    count = pl.len().cast(pl.Int64)
    kept = (2 * count * share.numerator + share.denominator) // (2 * share.denominator)  # rounded
    return (place >= kept) & (place > 0)


def _parts_by_share(split: Split) -> pl.Expr:
    """Cut rows, in their order, into parts by the split's ratios. The first row always trains."""
    place, count = pl.int_range(pl.len()), pl.len().cast(pl.Int64)
    train, valid = (place < count * end.numerator // end.denominator for end in share_ends(split))
    part = pl.when(train | (place == 0)).then(pl.lit("train")).when(valid).then(pl.lit("valid"))
    return part.otherwise(pl.lit("test"))
