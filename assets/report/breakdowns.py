"""Test accuracy by the length of the history, by the hour and by the distance travelled.

The stored ranks are joined to the split a batch of users at a time, and only sums are kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from ...models.evaluation import Measure, Ranked, gains, terms
from ..sources import ITEM, in_batches_of_users
from ..store import Result
from .distances import km_from
from .entries import Entry

KINDS = ("length", "hour", "distance")

_LENGTH_GROUPS = 6
_KM = (0, 0.5, 2, 5, 20)
_KM_LABELS = ("0", *(f"{low}–{high}" for low, high in pairwise(_KM)), f"over {_KM[-1]}")


@dataclass(frozen=True)
class Breakdown:
    """A metric in groups of the test targets. A group without any is left out.

    Attributes:
        kind: One of `KINDS`.
        places: Where each group stands on its axis. An hour without events leaves a gap.
        counts: The events in each group, or the users if their targets are sets.
        values: Each experiment's metric in each group, as the mean of its seeds.
    """

    kind: str
    labels: list[str]
    places: list[int]
    counts: list[int]
    values: dict[str, list[float]]


def breakdowns(splits: Result, entries: list[Entry], measure: Measure) -> list[Breakdown]:
    """Those that the data can serve, and that have more than one group."""
    if not entries:
        return []
    sums = pl.concat(_sums(splits, entries, measure))
    found = (_breakdown(kind, sums.filter(kind=kind), entries) for kind in KINDS)
    return [each for each in found if len(each.labels) > 1]


def _sums(splits: Result, entries: list[Entry], measure: Measure) -> Iterator[pl.DataFrame]:
    """For each batch and seed, the summed `gain` and the `count` at each `key` of each `kind`."""
    places = splits.table("items").select(*ITEM, "latitude", "longitude")
    of_events = entries[0].of_events
    with splits.reading("splits") as stored:
        columns = stored.select("user_id", "position", "part", "hour_of_week", *ITEM)
        for batch in in_batches_of_users(columns):
            known = _of_events(batch, places) if of_events else _of_users(batch)
            first, last = batch["user_id"].gather([0, -1])
            theirs = pl.col("user_id").is_between(pl.lit(first), pl.lit(last))
            for entry in entries:
                for evaluation in entry.evaluations:
                    with evaluation.reading("ranks") as ranks:
                        gained = _gains(ranks.filter(theirs).collect(), entry, measure)
                    rows = known.join(gained, gained.drop("gain").columns, maintain_order="left")
                    yield _summed(rows).with_columns(experiment=pl.lit(entry.name))


def _of_events(batch: pl.DataFrame, places: pl.DataFrame) -> pl.DataFrame:
    """What was so at each test event: the events before it, its hour, and its bin of distance."""
    is_test = pl.col("part") == "test"
    rows = batch.filter(is_test | is_test.shift(-1, fill_value=False))
    rows = rows.join(places, ITEM, "left", nulls_equal=True, maintain_order="left")
    km = km_from(pl.col("latitude").shift(), pl.col("longitude").shift())
    edges_passed = pl.sum_horizontal((km > edge for edge in _KM), ignore_nulls=False)
    return rows.select(
        "user_id",
        "position",
        "part",
        length="position",
        hour=pl.col("hour_of_week") % 24,
        distance=pl.when(pl.col("position") > 0).then(edges_passed),
    ).filter(is_test)


def _of_users(batch: pl.DataFrame) -> pl.DataFrame:
    """A set of targets has no hour or distance, and is ranked from the user's training events."""
    return batch.group_by("user_id", maintain_order=True).agg(
        length=(pl.col("part") == "train").sum()
    )


def _gains(ranks: pl.DataFrame, entry: Entry, measure: Measure) -> pl.DataFrame:
    """The terms of the metric in the headline slice: one for each event, or for each user's set."""
    unseen = entry.headline != "all"
    ranks = ranks.filter(~pl.col("is_repeat")) if unseen else ranks
    rank = ranks["unseen_rank" if unseen else "rank"].to_numpy()
    if entry.of_events:
        return ranks.select("user_id", "position", gain=gains(rank, measure.metric, measure.k))
    user = ranks["user_id"].rle_id().to_numpy().astype(np.int64)
    row, value = terms(Ranked(np.arange(len(ranks)), user, rank), measure.metric, measure.k)
    return pl.DataFrame({"user_id": ranks["user_id"].gather(row), "gain": value})


def _summed(rows: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(
        rows.drop_nulls(kind)
        .group_by(key=pl.col(kind).cast(pl.Int64))
        .agg(pl.sum("gain"), count=pl.len().cast(pl.Int64))
        .with_columns(kind=pl.lit(kind))
        for kind in KINDS
        if kind in rows
    )


def _breakdown(kind: str, sums: pl.DataFrame, entries: list[Entry]) -> Breakdown:
    keys = sums.filter(experiment=entries[0].name).group_by("key").agg(pl.sum("count")).sort("key")
    # Lengths are cut into groups with about as many targets each. Equal lengths stay together.
    before = pl.col("count").cum_sum() - pl.col("count")
    share = before * _LENGTH_GROUPS // pl.sum("count")
    keys = keys.with_columns(group=share if kind == "length" else "key")
    groups = keys.group_by("group", maintain_order=True).agg(
        low=pl.min("key"), high=pl.max("key"), count=pl.sum("count") // len(entries[0].seeds)
    )
    grouped = sums.join(keys.select("key", "group"), "key").group_by("experiment", "group")
    means = grouped.agg(value=pl.sum("gain") / pl.sum("count")).sort("group")
    return Breakdown(
        kind,
        [_label(kind, low, high) for low, high in groups.select("low", "high").rows()],
        groups["group"].to_list() if kind == "hour" else list(range(len(groups))),
        groups["count"].to_list(),
        {each.name: means.filter(experiment=each.name)["value"].to_list() for each in entries},
    )


def _label(kind: str, low: int, high: int) -> str:
    if kind == "distance":
        return _KM_LABELS[low]
    return f"{low:,}" if low == high else f"{low:,}–{high:,}"
