"""What one request knows: the user's remembered events, and its own moment and position.

Shapes: M remembered events, the latest last, and D distinct items among them.
"""

from math import cos, log, log1p, sin, tau
from typing import NamedTuple

import numpy as np

from .....data import DAY, HOUR, WEEK, Features, Ints, SingleQuery, zone_shift
from ..recent import DAWN, RECENT_EVENTS


class Moments(NamedTuple):
    """Some times, in UTC `seconds`, and as the local `hour` of the day and `day` of the week."""

    seconds: Ints
    hour: Features
    day: Ints


class Memory:
    """The counterpart of `Recent`, and of its `Seen`.

    Attributes:
        item: [M], as are `previous`, `second_previous`, `steps`, `gap`, `then` and `previous_hour`.
        opens: Whether the first of these events is the first of the history.
        distinct: [D] their items, sorted. `visits` and `recent` are those of `Seen`.
        number: [M] each event's item as an index into `distinct`.
        now: When the request is made, in seconds. `hour` and `day` are its local ones.
    """

    def __init__(self, query: SingleQuery, size: int) -> None:
        self.query, self.opens = query, len(query.item) <= size
        # Two more events precede the remembered ones. A history's first stands in for absent ones.
        rows = np.arange(max(len(query.item) - size, 0) - 2, len(query.item)).clip(0)
        items = query.item[rows]
        self.item, self.previous, self.second_previous = items[2:], items[1:-1], items[:-2]
        self.steps = np.arange(len(self.item) - 1, -1, -1, dtype=np.float32)
        self.distinct, self.number = np.unique(self.item, return_inverse=True)
        self.visits = np.bincount(self.number).astype(np.float32)
        weights = np.exp(np.maximum(self.steps / -RECENT_EVENTS, -30))
        self.recent = np.bincount(self.number, weights).astype(np.float32)

        seconds, shift = np.zeros((2, len(rows)), np.int64)
        if query.clock is not None:
            seconds = query.clock.time[rows]
            shift = zone_shift(seconds, query.clock.hour[rows])
        self.told = query.clock is not None and query.time is not None
        self.now = last = int(seconds[-1])
        if query.clock is not None and query.time is not None:
            self.now = max(query.time, last)
        local = np.append(seconds + shift, self.now + shift[-1])
        hour, day = (local % DAY / HOUR).astype(np.float32), (local - DAWN) % WEEK // DAY
        self.then, self.previous_hour = Moments(seconds[2:], hour[2:-1], day[2:-1]), hour[1:-2]
        self.hour, self.day = float(hour[-1]), int(day[-1])
        minutes = np.maximum(seconds[2:] - seconds[1:-1], 0).astype(np.float32) / 60
        self.gap, self.wait = np.log(minutes + 1), log1p((self.now - last) / 60)

    @property
    def angle(self) -> float:
        return self.hour * (tau / 24)

    def context(self, freshness: float, *, timed: bool) -> Features:
        """[CONTEXT] how long and how varied the history is, and what the time is."""
        events, recent = len(self.item), self.recent
        history = [
            log(events) / 2 - 2,
            len(self.distinct) / events,
            log(self.visits[self.number[-1]]) / 2,
            recent @ (self.visits == 1) / recent.sum(),
        ]
        clock = [
            self.told,
            self.wait / 4,
            self.gap[-1] / 4 - 1,
            *(cos(self.angle), sin(self.angle), self.day > 4),
            freshness - 1,
        ]
        return np.array([*history, *(each * timed for each in clock)], np.float32)
