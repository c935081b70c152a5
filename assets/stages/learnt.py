"""Tells which events a model has trained on, even after the log has grown and been split anew."""

import hashlib

import numpy as np
import polars as pl

from ..sources import ITEM, in_batches_of_users
from ..store import PARTS, Result

# The table of a result that lists the `key` of events which its weights have trained on.
LEARNT = "learnt"

_SAME = ("user_id", *ITEM, "timestamp")
_ODD = np.uint64(0x9E3779B97F4A7C15)


def event_keys(events: pl.DataFrame) -> pl.Series:
    """A 64-bit hash of each event's user, item and time, which no other event of the log shares.

    Events that agree in all three are told apart by their order. Polars' own hashes may change with
    its version, so they cannot be stored.
    """
    numbers = events.select(
        pl.col("timestamp").dt.epoch("us").fill_null(0), turn=pl.int_range(pl.len()).over(_SAME)
    )
    keys = np.zeros(len(events), np.uint64)
    for column in (*(_hashed(events[name]) for name in ("user_id", *ITEM)), *numbers):
        keys = (keys ^ column.to_numpy().astype(np.uint64)) * _ODD
        keys ^= keys >> np.uint64(32)
    return pl.Series("key", keys)


def split_keys(splits: Result) -> pl.DataFrame:
    """The `key` and the `part` of each event of a split, in 9 bytes an event."""
    with splits.reading("splits") as events:
        batches = in_batches_of_users(events.select(*_SAME, "part"))
        return pl.concat(
            batch.select(event_keys(batch), pl.col("part").cast(pl.Enum([*PARTS])))
            for batch in batches
        )


def learnt_keys(splits: Result, trained: Result) -> pl.Series:
    """The keys of a split's training events, and of any that `trained` learnt before that split."""
    keys = split_keys(splits).filter(part="train")["key"]
    return pl.concat([keys, trained.table(LEARNT)["key"]]) if trained.has(LEARNT) else keys


def is_learnt(keys: pl.DataFrame, learnt: pl.DataFrame) -> pl.Series:
    """Which rows of the table `keys` have their `key` in the table `learnt`."""
    return keys["key"].is_in(learnt["key"].implode())


def _hashed(ids: pl.Series) -> pl.Series:
    distinct = (ids := ids.fill_null("")).unique()
    digests = b"".join(hashlib.blake2b(each.encode(), digest_size=8).digest() for each in distinct)
    return ids.replace_strict(distinct, pl.Series(np.frombuffer(digests, "<u8")))
