"""The items that a request scores, and all that is known of them whoever asks.

Shapes: V items, K candidates.
"""

from functools import cached_property
from math import cos, exp, sin
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .....data import DAY, HOUR, Features, Ints
from ..crowd import EPOCH, TIME_BITS, TREND_HOURS, Crowd
from .arrays import as_array
from .memory import Times


class Counts:
    """A `Crowd` as arrays, with the items' unit vectors `points` [3, V] where distances count."""

    def __init__(self, crowd: Crowd, points: Features | None) -> None:
        self.points, self.visitors = points, np.maximum(as_array(crowd.visitors), 1)
        self.neighbour, self.shared = as_array(crowd.neighbour), as_array(crowd.shared)
        self.companion, self.outings = as_array(crowd.companion), as_array(crowd.outings)
        self.keys, self.trends = as_array(crowd.keys), as_array(crowd.trends)
        self.last_time = int(crowd.last_time)

    def freshness(self, now: int) -> float:
        return exp(min(max((self.last_time - now) / DAY, -30), 0))


class Candidates:
    """A range of the catalogue, or some sorted items. One can serve many requests."""

    def __init__(self, counts: Counts, items: Ints | slice) -> None:
        self.counts, self.index = counts, items
        self.numbers = np.arange(items.start, items.stop) if isinstance(items, slice) else items
        self.visitors = counts.visitors[items]

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def popularity(self) -> Features:
        return np.asarray(np.log(self.visitors[None] + 1) / 2)

    @cached_property
    def points(self) -> Features:
        """[3, K] their unit vectors."""
        assert self.counts.points is not None
        return self.counts.points.take(self.numbers, 1)

    def columns(self, items: NDArray[Any]) -> Ints:
        """The place of each of `items` among the candidates, or K for one that is not there."""
        if isinstance(self.index, slice):
            column = items - self.index.start
            return np.where((column >= 0) & (column < len(self)), column, len(self))
        column = self.numbers.searchsorted(items)
        return np.where(self.numbers.take(column, mode="clip") == items, column, len(self))

    def sums(self, columns: Ints, values: NDArray[Any]) -> Features:
        """[K] the sum of the `values` in each of these `columns`."""
        return np.bincount(columns.ravel(), values.ravel(), len(self) + 1)[:-1].astype(np.float32)

    def trends(self, times: Times) -> list[Features]:
        """The terms `trends` [3, K] and `hours` [1, K], from the events before the request."""
        if (late := times.now - self.counts.last_time - 1) >= 0:
            # No event comes any more, so the counts only fade. The slowest one stops fading.
            visits, waves = self._last_trends
            fading = [exp(max(-late / HOUR / span, -30)) for span in TREND_HOURS[:-1]]
            visits = visits * np.array([*fading, 1], np.float32)[:, None]
        else:
            visits, waves = self._trends_before(times.now)
        clock = np.array([[2 * cos(times.angle), 2 * sin(times.angle)]], np.float32)
        return [np.log(3 * visits + 1), clock @ waves]

    @cached_property
    def _last_trends(self) -> tuple[Features, Features]:
        return self._trends_before(self.counts.last_time + 1)

    def _trends_before(self, now: int) -> tuple[Features, Features]:
        """The decayed counts [3, K], and the visits' mean directions on a clock [2, K]."""
        keys = (self.numbers << TIME_BITS) + (now + EPOCH)
        entry = self.counts.keys.searchsorted(keys) - 1
        found = self.counts.keys.take(entry)
        # The first entry holds zeros, which is what an item without an earlier event has.
        columns = self.counts.trends.take(entry * (found >> TIME_BITS == self.numbers), 1)
        rates = np.array([[-1 / (span * HOUR)] for span in TREND_HOURS], np.float32)
        kept = np.exp(np.maximum(rates * (keys - found).astype(np.float32), -30))
        return columns[: len(rates)] * kept, columns[len(rates) :]
