"""The scores of candidates as one user's first visits. It follows `Discovery` and `Crowd`.

Shapes: V items, K candidates, D distinct items in the user's memory.
"""

from collections.abc import Iterator
from math import cos, exp, sin
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .....data import DAY, HOUR, Atlas, Features, Ints
from ..crowd import EPOCH, TIME_BITS, TREND_HOURS, Crowd
from ..discovery import LAST_KM, LATEST, OWN_KM, PRIOR_ITEMS, SUMS, Discovery
from .arrays import Linear, as_array, squared_km
from .memory import Memory

_CELLS_IN_CACHE = 1 << 15


class Candidates:
    """The items that are scored: a range of the catalogue, or some sorted numbers."""

    def __init__(self, items: Ints | slice) -> None:
        self.index = items
        self.numbers = np.arange(items.start, items.stop) if isinstance(items, slice) else items

    def __len__(self) -> int:
        return len(self.numbers)

    def columns(self, items: NDArray[Any]) -> Ints:
        """The place of each of `items` among the candidates, or K for one that is not there."""
        if isinstance(self.index, slice):
            return np.asarray((items - self.index.start).clip(-1, len(self)) % (len(self) + 1))
        column = self.numbers.searchsorted(items)
        return np.where(self.numbers.take(column, mode="clip") == items, column, len(self))

    def sums(self, columns: Ints, values: NDArray[Any]) -> Features:
        """[K] the sum of the `values` in each of these `columns`."""
        return np.bincount(columns.ravel(), values.ravel(), len(self) + 1)[:-1].astype(np.float32)


class SingleDiscovery:
    """`points` [3, V] are the unit vectors of the `atlas`, where distances count."""

    def __init__(
        self, discovery: Discovery, crowd: Crowd, atlas: Atlas | None, points: Features | None
    ) -> None:
        self.used, self.points, self.terms = discovery.used, points, len(discovery.groups)
        self.origins = None if atlas is None else as_array(atlas.origins)
        self.weights, self.positive = Linear.of(discovery.weights), as_array(discovery.positive)
        self.visitors = np.maximum(as_array(crowd.visitors), 1)
        self.neighbour, self.shared = as_array(crowd.neighbour), as_array(crowd.shared)
        self.companion, self.outings = as_array(crowd.companion), as_array(crowd.outings)
        self.keys, self.trends = as_array(crowd.keys), as_array(crowd.trends)
        self.last_time = int(crowd.last_time)
        ends = np.arange(1, len(self.visitors) + 1) << TIME_BITS
        self.last_entry = self.keys.searchsorted(ends) - 1
        if self.used["category"]:
            self.category = as_array(discovery.category)
            self.category_share = as_array(discovery.category_share)

    def freshness(self, now: int) -> float:
        return exp(min(max((self.last_time - now) / DAY, -30), 0))

    def scores(
        self, memory: Memory, here: Features | None, state: Features, items: Candidates
    ) -> Features:
        """[K] the scores, for a request that is made `here` [1, 3]."""
        terms = np.empty((self.terms, len(items)), np.float32)
        for row, values in zip(terms, self._terms(memory, here, items), strict=True):
            row[:] = values
        weights = self.weights(state).reshape(SUMS, -1)
        sums = np.where(self.positive, np.logaddexp(weights, 0), weights) @ terms
        largest = sums.max(0)
        return np.asarray(largest + np.log(np.exp(np.maximum(sums - largest, -30)).sum(0)))

    def _terms(
        self, memory: Memory, here: Features | None, items: Candidates
    ) -> Iterator[Features | float]:
        """Each term [K], in the order of `Discovery.groups`."""
        used, visitors = self.used, self.visitors[items.index] + 1
        mixture = np.array([np.log1p(memory.visits), memory.recent])
        mixture /= mixture.sum(1, keepdims=True)
        earlier = np.zeros(len(items) + 1, np.float32)
        earlier[items.columns(memory.query.item)] = 1
        if used["popularity"]:
            yield np.log(visitors) / 2
        if here is not None:
            yield from self._distances(memory, here, mixture, items)
        if used["neighbours"]:
            others = 1 - earlier[:-1]
            yield from self._neighbours(memory, mixture, items, 300 * others / np.sqrt(visitors))
            latest = memory.query.item.take(
                len(memory.query.item) - 1 - np.arange(LATEST), mode="clip"
            )
            columns, outings = items.columns(self.companion[latest]), self.outings[latest]
            for rows in (slice(1), slice(1, None)):
                yield np.log(items.sums(columns[rows], outings[rows]) * others + 1)
        if used["trends"]:
            yield from self._trends(memory, items)
        if used["category"]:
            usual = self.category_share
            had = np.bincount(self.category[memory.distinct], minlength=len(usual))
            share = (PRIOR_ITEMS * usual + had) / (len(memory.distinct) + PRIOR_ITEMS)
            yield (np.log(share / usual) / 2).take(self.category[items.index])
        if used["earlier"]:
            yield earlier[:-1]
        yield 1.0

    def _distances(
        self, memory: Memory, here: Features, mixture: Features, items: Candidates
    ) -> Iterator[Features]:
        assert self.points is not None and self.origins is not None
        points, own = self.points[:, items.index], self.origins[memory.distinct]
        if not isinstance(items.index, slice):
            points = np.ascontiguousarray(points)
        squares = squared_km(here, points)[0]
        yield from (np.log(squares / km**2 + 1) / 4 for km in LAST_KM)
        means = np.zeros((len(OWN_KM), len(mixture), len(items)), np.float32)
        size = max(_CELLS_IN_CACHE // len(items), 1)
        for start in range(0, len(own), size):
            rows = slice(start, start + size)
            squares = squared_km(own[rows], points)
            for mean, km in zip(means, OWN_KM, strict=True):
                mean += mixture[:, rows] @ (km**2 / (squares + km**2))
        yield from np.log(means.reshape(-1, len(items)) + 1e-6) / 4 + 1

    def _neighbours(
        self, memory: Memory, mixture: Features, items: Candidates, scale: Features
    ) -> Iterator[Features]:
        own = memory.distinct
        columns, shared = items.columns(self.neighbour[own]), self.shared[own]
        for weights in mixture / np.sqrt(self.visitors[own]):
            yield np.log(items.sums(columns, shared * weights[:, None]) * scale + 1)

    def _trends(self, memory: Memory, items: Candidates) -> Iterator[Features]:
        keys = (items.numbers << TIME_BITS) + (memory.now + EPOCH)
        if memory.now > self.last_time:  # as nearly always in service, so no search is needed
            entry = self.last_entry[items.index]
        else:
            entry = self.keys.searchsorted(keys) - 1
        found = self.keys.take(entry)
        # The first entry holds zeros, which is what an item without an earlier event has.
        *counts, along, across = self.trends.take(entry * (found >> TIME_BITS == items.numbers), 1)
        hours = (keys - found).astype(np.float32) / HOUR
        since_end = max(memory.now - self.last_time, 0) / HOUR
        ages = [hours] * (len(TREND_HOURS) - 1) + [hours - since_end]
        for age, span, count in zip(ages, TREND_HOURS, counts, strict=True):
            yield np.log(np.exp((age / -span).clip(-30, 0)) * count * 3 + 1)
        yield along * (2 * cos(memory.angle)) + across * (2 * sin(memory.angle))
