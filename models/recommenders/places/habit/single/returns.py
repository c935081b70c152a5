"""The scores of the items that one user has had lately. It follows `Returns` and `Likeness`.

Shapes: M remembered events, D distinct items among them, F measures of likeness, H kernels.
"""

from collections.abc import Iterator
from math import tau
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .....data import HOUR, Features
from ..crowd import Crowd
from ..layers import GAIN
from ..likeness import MONTH_HOURS, NEARBY_KM, measure_names
from ..returns import MOST_LOG_WEIGHT, REACHES_KM, Returns
from .arrays import Linear, as_array, squared_km
from .memory import Times, Visits


class SingleReturns:
    """`points` [3, V] are the items' unit vectors, where distances count."""

    def __init__(self, returns: Returns, crowd: Crowd, points: Features | None) -> None:
        self.parts, self.points = returns.parts, points
        self.measures, self.of_last = len(measure_names(self.parts)), as_array(returns.of_last)
        self.kernels, self.log_visitors = Linear.of(returns.kernels), as_array(crowd.log_visitors)
        self.second = Linear(as_array(returns.second.weight), as_array(returns.second.bias))
        self.weight, self.bias, self.out = (
            GAIN * as_array(each)
            for each in (returns.first.weight, returns.first.bias, returns.out.weight[0])
        )

    def scores(
        self, had: Visits, times: Times, here: Features | None, context: Features, state: Features
    ) -> Features:
        """[D] the score of each of `had.distinct`, for a request that is made `here` [1, 3]."""
        own, events, away = had.distinct, len(had.item), None
        if self.points is not None and here is not None:
            away = squared_km(here, self.points.take(np.concatenate([had.previous, own]), 1))[0]
        measures = np.empty((self.measures, events), np.float32)
        for row, values in zip(measures, self._measures(had, times, away), strict=True):
            row[:] = values
        logits = self.kernels(state).reshape(-1, self.measures) @ measures
        weights = np.exp(np.minimum(np.maximum(logits, -30), MOST_LOG_WEIGHT))
        sums = np.add.reduceat(weights.take(had.by_item, 1), had.starts, 1)
        facts = [
            measures[1].take(had.first),
            np.log(had.visits + 1),
            np.log(had.recent + 1),
            own == had.item[-1],
            self.log_visitors.take(own),
        ]
        if away is not None:
            facts += [np.log(away[events:] / km**2 + 1) / 8 for km in REACHES_KM]
        learnt = np.log(10 * sums + 1) / 2, 3 * sums / (sums.sum(1, keepdims=True) + 0.1)
        inputs = np.concatenate([*learnt, measures.take(had.last, 1)[self.of_last], facts])
        bias = self.weight[:, len(inputs) :] @ context + self.bias
        hidden = self.weight[:, : len(inputs)] @ inputs + bias[:, None]
        hidden = np.maximum(hidden, 0)
        second = np.maximum(self.second.weight @ hidden + self.second.bias[:, None], 0)
        return np.asarray(self.out @ np.concatenate([hidden, second]))

    def _measures(
        self, had: Visits, times: Times, away: Features | None
    ) -> Iterator[NDArray[Any] | float]:
        """Each measure [M], in the order of `measure_names`."""
        parts, steps = self.parts, had.steps
        yield from (1.0, np.log(steps + 1) / 2, steps / 100)
        if parts.transitions:
            last = had.item[-1]
            other_previous = had.previous != last
            other_previous[0] |= had.opens
            yield from (other_previous, had.second_previous != last)
            yield np.concatenate([had.item[1:] != last, [True]])
        if parts.transitions and away is not None:
            yield np.log(away[: len(steps)] / NEARBY_KM**2 + 1) / 4
        if parts.clock:
            hours = np.maximum(times.now - times.seconds, 0).astype(np.float32) / HOUR
            yield from (np.log(hours + 1) / 2, np.minimum(hours / MONTH_HOURS, 4))
            yield from (np.abs(times.gaps - times.wait) / 3, times.gaps / 6)
        if parts.rhythm:
            apart = times.hour - times.hours
            angle = apart * (tau / 24)
            yield np.log(37 - 3 * np.abs(np.abs(apart) - 12))  # ln(1 + 3 hours apart)
            yield from (np.cos(angle) - 1, np.sin(angle))
            yield from (times.days != times.day, (times.days > 4) != (times.day > 4))
            yield np.cos((times.previous_hours - times.hours[-1]) * (tau / 24)) - 1
