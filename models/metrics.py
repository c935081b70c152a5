"""Metrics of ranks, and the slices that they are averaged over."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .data import Floats, Ints, Log
from .ranking import Ranks

CUTOFFS = (1, 5, 10, 20)
SLICES = ("all", "repeat", "new", "unseen")
METRICS: dict[str, Callable[[Floats], Floats]] = {
    "hr": np.ones_like,
    "ndcg": lambda rank: 1 / np.log2(rank + 1),
    "mrr": lambda rank: 1 / rank,
}


class Figure(NamedTuple):
    slice: str
    metric: str
    k: int
    value: float
    n: int


def headline(repeats: bool) -> str:
    """The slice that picks the epoch and leads the report."""
    return "all" if repeats else "unseen"


def gains(rank: Floats, metric: str = "ndcg", k: int = 10) -> Floats:
    """What each event adds to the metric: its gain if rank ≤ k, else 0."""
    return np.where(rank <= k, METRICS[metric](rank), 0.0)


def sliced(ranks: Ranks) -> dict[str, Floats]:
    """The ranks that each slice averages over."""
    new = ~ranks.is_repeat
    columns = (ranks.rank, ranks.rank[~new], ranks.rank[new], ranks.unseen_rank[new])
    return dict(zip(SLICES, columns, strict=True))


def figures(ranks: Ranks) -> Iterator[Figure]:
    """Every metric at every cutoff, in each slice that has events."""
    for name, rank in sliced(ranks).items():
        for metric in METRICS if len(rank) else ():
            for k in CUTOFFS:
                yield Figure(name, metric, k, float(gains(rank, metric, k).mean()), len(rank))


def rank_buckets(ranks: Ranks, log: Log) -> Ints:
    """[5] users by the fifth of the ranking in which their last event came, the top fifth first.

    As in DoP's probes, the event is ranked among the unvisited items, and ties count against it.
    """
    last = np.isin(ranks.row + 1, log.offsets)
    worst = ranks.unseen_rank[last] + ranks.unseen_ties[last] / 2
    fifth = 5 * (worst - 1) // (ranks.unseen_items[last] + 1)
    return np.bincount(fifth.astype(np.int64), minlength=5)
