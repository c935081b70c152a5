"""Sampled metrics, which older papers report: a test event is ranked among 100 drawn items alone.

They are far higher than those of the full ranking, and can put models in another order. So they
pick nothing.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch

from ..data import Ints, Log, Part, Query, Timeline
from ..recommenders import Model, score_blocks
from .events import CUTOFFS, EventRanks
from .metrics import METRICS, Metric, gains, headline

SAMPLED = "sampled"  # the name of their slice
NEGATIVES = 100
NO_ITEM = -1


def draw_negatives(log: Log, *, by_popularity: bool) -> Ints:
    """[S, 100] for each tested history, distinct items that it never has. `NO_ITEM` fills up.

    They are uniform, or else in proportion to their training events.
    """
    items, random = log.catalogue.target_items, np.random.default_rng(0)
    weights = log.training().counts()[:items] if by_popularity else np.ones(items, np.int64)
    cumulative, drawable = weights.cumsum(), np.flatnonzero(weights)
    negatives = np.full((len(log.user), NEGATIVES), NO_ITEM)
    for history in np.unique(log.sequence_at(log.rows(Part.TEST))):
        own = np.unique(log.item[log.offsets[history] : log.offsets[history + 1]])
        if len(drawable) <= 2 * (len(own) + NEGATIVES):  # most draws would miss
            free = np.setdiff1d(drawable, own)
            found = free[np.argsort(random.exponential(size=len(free)) / weights[free])]
        else:
            found = own[:0]
            while len(found) < NEGATIVES:
                chances = random.integers(cumulative[-1], size=4 * NEGATIVES)
                drawn = np.append(found, cumulative.searchsorted(chances, side="right"))
                drawn = drawn[np.sort(np.unique(drawn, return_index=True)[1])]
                found = drawn[~np.isin(drawn, own)]
        negatives[history, : len(found)] = found[:NEGATIVES]
    return negatives


def sampled_metrics(model: Model, log: Log, test: EventRanks, negatives: Ints) -> Iterator[Metric]:
    """The metrics of the headline slice's events, each among itself and its user's `negatives`."""
    rows, device = test.of(headline(log.repeats)).row, model.popularity.device
    timeline = Timeline(log, device)
    query = Query.before(timeline, rows, oracle=model.oracle, lead_minutes=model.lead_minutes)
    rank = np.zeros(len(rows))
    for numbers, scores in score_blocks(model, query):
        asked = numbers.cpu().numpy()
        drawn = torch.tensor(negatives[query.sequence[asked]], device=device)
        own = scores.gather(1, torch.tensor(log.item[rows[asked], None], device=device))
        signs = (scores.gather(1, drawn.clamp(min=0)) - own).sign()
        rank[asked] = 1 + ((signs + 1) * (drawn != NO_ITEM)).sum(1).cpu().numpy() / 2
    for metric, k in product(METRICS, CUTOFFS) if len(rows) else ():
        yield Metric(SAMPLED, metric, k, float(gains(rank, metric, k).mean()), len(rows))
