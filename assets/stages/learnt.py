"""Tells which events a model has trained on, even after the log has grown and been split anew."""

import hashlib

import numpy as np
import polars as pl

from ..sources import ITEM
from ..store import Result

# The table of a result that lists the `key` of events which its weights have trained on.
LEARNT = "learnt"

_ODD = np.uint64(0x9E3779B97F4A7C15)


def event_keys(events: pl.DataFrame) -> pl.Series:
    """A 64-bit hash of each event's user, item and time, which no other event of the log shares.

    Events that agree in all three are told apart by their order. Polars' own hashes may change with
    its version, so they cannot be stored.
    """
    same = ("user_id", *ITEM, "timestamp")
    numbers = events.select(
        pl.col("timestamp").dt.epoch("us").fill_null(0), turn=pl.int_range(pl.len()).over(same)
    )
    keys = np.zeros(len(events), np.uint64)
    for column in (*(_hashed(events[name]) for name in ("user_id", *ITEM)), *numbers):
        keys = (keys ^ column.to_numpy().astype(np.uint64)) * _ODD
        keys ^= keys >> np.uint64(32)
    return pl.Series("key", keys)


def learnt_keys(events: pl.DataFrame, trained: Result) -> pl.Series:
    """The keys of a split's training events, and of any that `trained` learnt before that split."""
    keys = event_keys(events).filter(events["part"] == "train")
    return pl.concat([keys, trained.table(LEARNT)["key"]]) if trained.has(LEARNT) else keys


def is_learnt(events: pl.DataFrame, learnt: pl.DataFrame) -> pl.Series:
    """Which of a split's `events` have their key in the table `learnt`."""
    return event_keys(events).is_in(learnt["key"].implode())


def _hashed(ids: pl.Series) -> pl.Series:
    distinct = (ids := ids.fill_null("")).unique()
    digests = b"".join(hashlib.blake2b(each.encode(), digest_size=8).digest() for each in distinct)
    return ids.replace_strict(distinct, pl.Series(np.frombuffer(digests, "<u8")))
