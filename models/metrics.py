"""Metrics of ranks, and the slices that they are averaged over."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .data import Floats, Ints, Log, Part
from .ranking import Lists, Ranks

CUTOFFS = (1, 5, 10, 20)
SLICES = ("all", "repeat", "new", "unseen")
METRICS: dict[str, Callable[[Floats], Floats]] = {
    "hr": np.ones_like,
    "ndcg": lambda rank: 1 / np.log2(rank + 1),
    "mrr": lambda rank: 1 / rank,
    "recall": np.ones_like,  # a query has one target, so this is HR under its other name
}
BY_BEHAVIOUR = "behaviour:"
LIST_METRICS = ("iou", "coverage")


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
    return _figures(sliced(ranks))


def behaviour_figures(ranks: Ranks, log: Log, names: Sequence[str]) -> Iterator[Figure]:
    """The headline slice's figures over the events with each target behaviour, of all `names`."""
    if log.behaviour is None:
        return iter(())
    sets = log.behaviour[ranks.row if log.repeats else ranks.row[~ranks.is_repeat]]
    rank, targets = sliced(ranks)[headline(log.repeats)], range(log.catalogue.auxiliary, len(names))
    return _figures({BY_BEHAVIOUR + names[k]: rank[sets >> k & 1 == 1] for k in targets})


def _figures(slices: dict[str, Floats]) -> Iterator[Figure]:
    for name, rank in slices.items():
        for metric in METRICS if len(rank) else ():
            for k in CUTOFFS:
                yield Figure(name, metric, k, float(gains(rank, metric, k).mean()), len(rank))


def list_figures(lists: Lists, log: Log) -> Iterator[Figure]:
    """How the latest `lists` of the users with test events lean towards popular items.

    `iou` is a list's overlap with the k target items that have the most training events,
    |R ∩ Pop| / |R ∪ Pop|, averaged over the users. `coverage` is the share of the target's items
    that are in some list.
    """
    items, histories = log.catalogue.target_items, len(log.user)
    place = np.argsort(np.argsort(-log.training().counts()[:items], kind="stable"))
    tested, name = np.unique(log.sequence[log.rows(Part.TEST)]), headline(log.repeats)
    theirs = np.isin(lists.sequence, tested)
    for k in CUTOFFS:
        shown = theirs & (lists.rank <= k)
        sequence, item = lists.sequence[shown], lists.item[shown]
        both = np.bincount(sequence, place[item] < k, histories)[tested]
        either = np.bincount(sequence, minlength=histories)[tested] + min(k, items) - both
        yield Figure(name, "iou", k, float((both / either).mean()), len(tested))
        yield Figure(name, "coverage", k, len(np.unique(item)) / items, len(tested))


def rank_buckets(ranks: Ranks, log: Log) -> Ints:
    """[5] users by the fifth of the ranking in which their last event came, the top fifth first.

    As in DoP's probes, the event is ranked among the unvisited items, and ties count against it.
    """
    last = np.diff(log.sequence[ranks.row], append=-1) != 0
    worst = ranks.unseen_rank[last] + ranks.unseen_ties[last] / 2
    fifth = 5 * (worst - 1) // (ranks.unseen_items[last] + 1)
    return np.bincount(fifth.astype(np.int64), minlength=5)
