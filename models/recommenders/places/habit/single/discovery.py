"""The scores of candidates as one user's first visits. It follows `Discovery`.

Shapes: K candidates, D distinct items in the user's memory.
"""

from collections.abc import Iterator

import numpy as np

from .....data import Atlas, Features, Ints
from ..discovery import LAST_KM, OWN_KM, PRIOR_ITEMS, SUMS, Discovery
from .arrays import Linear, as_array, squared_km
from .candidates import Candidates
from .memory import Times, Visits

_CELLS_IN_CACHE = 1 << 15

# The terms [·, K] that change only with the user's events, by the name of their group.
OwnTerms = dict[str, Features]


class SingleDiscovery:
    def __init__(self, discovery: Discovery, atlas: Atlas | None) -> None:
        self.used, self.origins = discovery.used, None if atlas is None else as_array(atlas.origins)
        self.weights, self.positive = Linear.of(discovery.weights), as_array(discovery.positive)
        if self.used["category"]:
            self.category = as_array(discovery.category)
            self.category_share = as_array(discovery.category_share)
            self.wish, self.kinds = Linear.of(discovery.wish), as_array(discovery.kinds)

    def scores(
        self,
        history: Ints,
        times: Times,
        here: Features | None,
        state: Features,
        items: Candidates,
        own: OwnTerms,
    ) -> Features:
        """[K] the scores after the items `history`, for a request that is made `here` [1, 3]."""
        terms = np.concatenate(list(self._terms(history, times, here, items, own)))
        weights = self.weights(state).reshape(SUMS, -1)
        sums = np.where(self.positive, np.logaddexp(weights, 0), weights) @ terms
        largest = sums.max(0)
        scores = largest + np.log(np.exp(np.maximum(sums - largest, -30)).sum(0))
        if self.used["category"]:
            scores += (self.kinds @ self.wish(state)).take(self.category[items.index])
        return np.asarray(scores)

    def _terms(
        self, history: Ints, times: Times, here: Features | None, items: Candidates, own: OwnTerms
    ) -> Iterator[Features]:
        """Each group's terms [·, K], in the order of `Discovery.groups`."""
        earlier = np.zeros((1, len(items) + 1), np.float32)
        earlier[0, items.columns(history)] = 1
        if self.used["popularity"]:
            yield items.popularity
        if here is not None:
            squares = squared_km(here, items.points)
            yield np.concatenate([np.log(squares / km**2 + 1) / 4 for km in LAST_KM])
            yield own["haunts"]
        if self.used["neighbours"]:
            yield own["neighbours"] * (1 - earlier[:, :-1])
        if self.used["trends"]:
            yield from items.trends(times)
        if self.used["category"]:
            yield own["category"]
        if self.used["earlier"]:
            yield earlier[:, :-1]
        yield np.ones((1, len(items)), np.float32)

    def own_terms(self, had: Visits, items: Candidates) -> OwnTerms:
        """`neighbours` holds the `outings` too."""
        found, mixture = {}, np.array([np.log(had.visits + 1), had.recent])
        mixture /= mixture.sum(1, keepdims=True)
        if self.origins is not None:
            found["haunts"] = _haunts(self.origins[had.distinct], mixture, items)
        if self.used["neighbours"]:
            counts = [*_shared_visitors(had, mixture, items), *_outings(had, items)]
            found["neighbours"] = np.log(np.array(counts) + 1)
        if self.used["category"]:
            usual = self.category_share
            theirs = np.bincount(self.category[had.distinct], minlength=len(usual))
            share = (PRIOR_ITEMS * usual + theirs) / (len(had.distinct) + PRIOR_ITEMS)
            lift = (np.log(share / usual) / 2).astype(np.float32)
            found["category"] = lift.take(self.category[None, items.index])
        return found


def _haunts(origins: Features, mixture: Features, items: Candidates) -> Features:
    """[4, K] how densely the user's places, `origins` [D, 3], lie around each candidate."""
    means = np.zeros((len(OWN_KM), len(mixture), len(items)), np.float32)
    size = max(_CELLS_IN_CACHE // len(items), 1)
    for start in range(0, len(origins), size):
        rows = slice(start, start + size)
        squares = squared_km(origins[rows], items.points)
        for mean, km in zip(means, OWN_KM, strict=True):
            near = squares + km**2
            mean += mixture[:, rows] @ np.divide(km**2, near, out=near)
    return np.asarray(np.log(means.reshape(-1, len(items)) + 1e-6) / 4 + 1)


def _shared_visitors(had: Visits, mixture: Features, items: Candidates) -> Iterator[Features]:
    counts, own, scale = items.counts, had.distinct, 300 / np.sqrt(items.visitors + 1)
    columns, shared = items.columns(counts.neighbour[own]), counts.shared[own]
    for weights in mixture / np.sqrt(counts.visitors[own]):
        yield items.sums(columns, shared * weights[:, None]) * scale


def _outings(had: Visits, items: Candidates) -> Iterator[Features]:
    latest = [had.item[-1], had.previous[-1], had.second_previous[-1]]
    columns, outings = items.columns(items.counts.companion[latest]), items.counts.outings[latest]
    yield from (items.sums(columns[:1], outings[:1]), items.sums(columns[1:], outings[1:]))
