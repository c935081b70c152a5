"""Metrics of ranks, and the slices that they are averaged over."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from ..data import Floats, HeldOut, Ints, Log, Part
from .events import CUTOFFS
from .lists import Lists
from .ranks import Ranked, Ranks

METRICS: dict[str, Callable[[Floats], Floats]] = {
    "hr": np.ones_like,
    "ndcg": lambda rank: 1 / np.log2(rank + 1),
    "mrr": lambda rank: 1 / rank,
    "recall": np.ones_like,  # where a query has one target, this is HR under its other name
}
BY_BEHAVIOUR = "behaviour:"
# Fifths of the items by their training events, from the tail to the head.
POPULARITY_SLICES = tuple(f"popularity:{group}" for group in range(1, 6))
LIST_METRICS = ("iou", "coverage")


class Metric(NamedTuple):
    """The value of one ranking metric at one cutoff, such as NDCG@10, on some held-out events.

    Attributes:
        slice: Which events. `all`, `repeat` (the user had the item before) and `new` (they did not)
            are ranked among all items. `unseen` is the new events, ranked among only the items that
            the user has not had. Cold-start splits have `warm`, `cold` and `mixed`.
        metric: From `evaluate`, it is `hr`, `ndcg`, `mrr` or `recall`.
        k: The cutoff.
        value: The mean over the slice's queries.
        n: The number of queries: held-out events, or users where each has a held-out set.
    """

    slice: str
    metric: str
    k: int
    value: float
    n: int


class Measure(NamedTuple):
    """A metric at a cutoff, in one slice or as the mean over several."""

    metric: str
    k: int
    slices: tuple[str, ...]

    def __str__(self) -> str:
        return f"{'Recall' if self.metric == 'recall' else self.metric.upper()}@{self.k}"

    def of(self, ranks: Ranks) -> float | None:
        """Over those of its slices that have targets, if any has."""
        each = (terms(ranks.of(name), self.metric, self.k).value for name in self.slices)
        means = [values.mean() for values in each if len(values)]
        return float(np.mean(means)) if means else None


class Terms(NamedTuple):
    """The terms of a metric's mean: a `value` for each query, and a `row` of the log for it."""

    row: Ints
    value: Floats


def headline(repeats: bool, held_out: HeldOut = "events") -> str:
    """The name of the slice whose metrics stand for the whole dataset."""
    if held_out.startswith("cold"):
        return "mixed"
    return "all" if repeats and held_out == "events" else "unseen"


def criterion(repeats: bool, held_out: HeldOut = "events") -> Measure:
    """The measure by which the best epoch and the best model are picked."""
    if held_out.startswith("cold"):
        return Measure("recall", 100, ("warm", "cold"))
    return Measure("ndcg", 10, (headline(repeats, held_out),))


def gains(rank: Floats, metric: str = "ndcg", k: int = 10) -> Floats:
    """What each event adds to the metric: its gain if rank ≤ k, else 0."""
    return np.where(rank <= k, METRICS[metric](rank), 0.0)


def terms(ranked: Ranked, metric: str, k: int) -> Terms:
    """Each query's value of the metric. HR and MRR count only a query's best target."""
    starts, sizes = _queries(ranked)
    each = gains(ranked.rank, metric, k)
    if metric in ("hr", "mrr"):
        return Terms(ranked.row[starts], np.maximum.reduceat(each, starts))
    ideal = np.cumsum(METRICS["ndcg"](np.arange(1.0, k + 1)))[np.minimum(sizes, k) - 1]
    value = np.add.reduceat(each, starts) / (ideal if metric == "ndcg" else sizes)
    # More than k tied targets may share a rank within k, and only then outweigh the ideal list.
    crowded = np.add.reduceat((ranked.rank <= k).astype(np.int64), starts) > k
    return Terms(ranked.row[starts], _rounded(np.where(crowded, np.minimum(value, 1), value)))


def _rounded(shares: Floats) -> Floats:
    """Round a sum that should be 1 down to 1. A larger excess is a fault, and is left to show."""
    return np.where((shares > 1) & (shares < 1 + 1e-9), 1.0, shares)


def _queries(ranked: Ranked) -> tuple[Ints, Ints]:
    """Where each query's targets start, and how many they are."""
    starts = np.flatnonzero(np.diff(ranked.query, prepend=-1))
    return starts, np.diff(starts, append=len(ranked.query))


def rank_metrics(ranks: Ranks) -> Iterator[Metric]:
    """Every metric at every cutoff, in each slice that has targets."""
    for name in ranks.slices:
        if len((ranked := ranks.of(name)).row):
            for metric, k in product(METRICS, ranks.cutoffs):
                values = terms(ranked, metric, k).value
                yield Metric(name, metric, k, float(values.mean()), len(values))


def behaviour_metrics(ranks: Ranks, log: Log, names: Sequence[str]) -> Iterator[Metric]:
    """The headline slice's metrics, over the events with each target behaviour among `names`."""
    if log.behaviour is None or not names:
        return
    for kind, metric, k in product(range(log.catalogue.auxiliary, len(names)), METRICS, CUTOFFS):
        row, value = terms(ranks.of(headline(log.repeats)), metric, k)
        if len(values := value[log.behaviour[row] >> kind & 1 == 1]):
            yield Metric(BY_BEHAVIOUR + names[kind], metric, k, float(values.mean()), len(values))


def popularity_metrics(ranks: Ranks, log: Log) -> Iterator[Metric]:
    """What each of the `POPULARITY_SLICES` adds to the headline recall. They sum to it."""
    name, groups = headline(log.repeats, log.held_out), len(POPULARITY_SLICES)
    group = groups - 1 - groups * _popularity_ranks(log) // log.catalogue.target_items
    ranked = ranks.of(name)
    count = len(sizes := _queries(ranked)[1])
    for k in CUTOFFS:
        shares = gains(ranked.rank, "recall", k) / np.repeat(sizes, sizes)
        sums = np.bincount(group[log.item[ranked.row]], shares, groups)
        for label, share in zip(POPULARITY_SLICES, sums / count, strict=True) if count else ():
            yield Metric(label, "recall", k, float(_rounded(share)), count)


def _popularity_ranks(log: Log) -> Ints:
    """[V] each target item's rank by training events, from 0. Ties go by item number."""
    of_blocks = (each.log.training().counts() for each in log.blocks())
    counts = reduce(np.add, of_blocks)[: log.catalogue.target_items]
    return np.argsort(np.argsort(-counts, kind="stable"))


def list_metrics(lists: Lists, log: Log) -> Iterator[Metric]:
    """How strongly the latest `lists` of the users with test events favour popular items.

    `iou` is a list's overlap with the k target items that have the most training events,
    |R ∩ Pop| / |R ∪ Pop|, averaged over the users. `coverage` is the share of the target's items
    that are in some list.
    """
    items, histories = log.catalogue.target_items, len(log.user)
    popularity_rank = _popularity_ranks(log)
    tested = np.unique(log.sequence_at(log.rows(Part.TEST)))
    name = headline(log.repeats, log.held_out)
    theirs = np.isin(lists.sequence, tested)
    for k in CUTOFFS:
        shown = theirs & (lists.rank <= k)
        sequence, item = lists.sequence[shown], lists.item[shown]
        both = np.bincount(sequence, popularity_rank[item] < k, histories)[tested]
        either = np.bincount(sequence, minlength=histories)[tested] + min(k, items) - both
        yield Metric(name, "iou", k, float((both / either).mean()), len(tested))
        yield Metric(name, "coverage", k, len(np.unique(item)) / items, len(tested))
