"""Metrics of ranks, and the slices that they are averaged over."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .data import Floats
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
