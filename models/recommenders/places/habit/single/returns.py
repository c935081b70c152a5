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
from .memory import Memory


class SingleReturns:
    """`points` [3, V] are the items' unit vectors, where distances count."""

    def __init__(self, returns: Returns, crowd: Crowd, points: Features | None) -> None:
        self.parts, self.points = returns.parts, points
        self.measures, self.of_last = len(measure_names(self.parts)), as_array(returns.of_last)
        self.kernels, self.log_visitors = Linear.of(returns.kernels), as_array(crowd.log_visitors)
        self.weight, self.bias, self.out = (
            GAIN * as_array(each)
            for each in (returns.first.weight, returns.first.bias, returns.out.weight[0])
        )

    def scores(
        self, memory: Memory, here: Features | None, context: Features, state: Features
    ) -> Features:
        """[D] the score of each of `memory.distinct`, for a request that is made `here` [1, 3]."""
        own, away = memory.distinct, None
        if self.points is not None and here is not None:
            away = squared_km(here, self.points[:, np.append(memory.previous, own)])[0]
        events = len(memory.item)
        measures = np.empty((self.measures, events), np.float32)
        for row, values in zip(measures, self._measures(memory, away), strict=True):
            row[:] = values
        logits = self.kernels(state).reshape(-1, self.measures) @ measures
        by_item, ends = memory.number.argsort(kind="stable"), memory.visits.cumsum(dtype=np.int64)
        starts = np.append(0, ends[:-1])
        sums = np.add.reduceat(np.exp(logits.clip(-30, MOST_LOG_WEIGHT))[:, by_item], starts, 1)
        inputs = [
            np.log(10 * sums + 1) / 2,
            3 * sums / (sums.sum(1, keepdims=True) + 0.1),
            measures[self.of_last[:, None], by_item[ends - 1]],
            [
                measures[1, by_item[starts]],
                np.log1p(memory.visits),
                np.log1p(memory.recent),
                own == memory.item[-1],
                self.log_visitors[own],
            ],
        ]
        if away is not None:
            inputs.append([np.log(away[events:] / km**2 + 1) / 8 for km in REACHES_KM])
        bias = self.weight[:, -len(context) :] @ context + self.bias
        hidden = self.weight[:, : -len(context)] @ np.concatenate(inputs) + bias[:, None]
        return np.asarray(self.out @ np.maximum(hidden, 0))

    def _measures(self, memory: Memory, away: Features | None) -> Iterator[NDArray[Any] | float]:
        """Each measure [M], in the order of `measure_names`."""
        parts, then, steps = self.parts, memory.then, memory.steps
        yield from (1.0, np.log(steps + 1) / 2, steps / 100)
        if parts.transitions:
            last = memory.item[-1]
            other_previous = memory.previous != last
            other_previous[0] |= memory.opens
            yield from (other_previous, memory.second_previous != last)
            yield np.append(memory.item[1:] != last, True)
        if parts.transitions and away is not None:
            yield np.log(away[: len(steps)] / NEARBY_KM**2 + 1) / 4
        if parts.clock:
            hours = np.maximum(memory.now - then.seconds, 0).astype(np.float32) / HOUR
            yield from (np.log(hours + 1) / 2, np.minimum(hours / MONTH_HOURS, 4))
            yield from (np.abs(memory.gap - memory.wait) / 3, memory.gap / 6)
        if parts.rhythm:
            apart = memory.hour - then.hour
            angle = apart * (tau / 24)
            yield np.log(37 - 3 * np.abs(np.abs(apart) - 12))  # ln(1 + 3 hours apart)
            yield from (np.cos(angle) - 1, np.sin(angle))
            yield from (then.day != memory.day, (then.day > 4) != (memory.day > 4))
            yield np.cos((memory.previous_hour - then.hour[-1]) * (tau / 24)) - 1
