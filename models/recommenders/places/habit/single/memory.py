"""What one request knows: the user's remembered events, and its own moment.

Shapes: M remembered events, the latest last, and D distinct items among them.
"""

from math import cos, log, log1p, sin, tau

import numpy as np

from .....data import DAY, HOUR, WEEK, Features, Ints, SingleQuery, zone_shift
from ..recent import DAWN, RECENT_EVENTS


def remembered_rows(events: int, memory: int) -> Ints:
    """[2 + M] the remembered rows of a history, after two more. Its first fills in for those."""
    return np.maximum(np.arange(max(events - memory, 0) - 2, events), 0)


class Visits:
    """All that follows from the items of those rows, so it holds until the user's next event.

    Attributes:
        item: [M], as are `previous`, `second_previous` and `steps`, the events since.
        opens: Whether the first of these events is the first of the history.
        distinct: [D] their items, sorted. `visits` and `recent` are those of `Seen`.
        by_item: [M] the events in the order of their items. Each item's run has its place in
            `starts` [D], and its `first` and `last` events are [D].
        summary: How long and how varied the history is, as the first values of a context.
    """

    def __init__(self, items: Ints, *, opens: bool) -> None:
        self.item, self.previous, self.second_previous = items[2:], items[1:-1], items[:-2]
        self.opens, events = opens, len(self.item)
        self.steps = np.arange(events - 1, -1, -1, dtype=np.float32)
        self.by_item = self.item.argsort(kind="stable")
        ordered = self.item[self.by_item]
        bounds = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
        self.starts, self.distinct = bounds[:-1], ordered[bounds[:-1]]
        self.first, self.last = self.by_item[self.starts], self.by_item[bounds[1:] - 1]
        self.visits = (bounds[1:] - self.starts).astype(np.float32)
        weights = np.exp(np.maximum(self.steps / -RECENT_EVENTS, -30))
        self.recent = np.add.reduceat(weights[self.by_item], self.starts)
        self.summary = [
            log(events) / 2 - 2,
            len(self.distinct) / events,
            log(self.visits[self.distinct.searchsorted(self.item[-1])]) / 2,
            float(self.recent @ (self.visits == 1) / self.recent.sum()),
        ]


class Times:
    """When the events of those `rows` were, and when the request is made.

    Attributes:
        seconds: [M], as are their local `hours` and `days`, `previous_hours` and `gaps`.
        now: The time of the request, or of the last event if it is not `told`. `hour` and `day`
            are its local ones, and `wait` is the gap before it.
    """

    def __init__(self, query: SingleQuery, rows: Ints) -> None:
        seconds = shift = np.zeros_like(rows)
        if query.clock is not None:
            seconds = query.clock.time[rows]
            shift = zone_shift(seconds, query.clock.hour[rows])
        asked, last = None if query.clock is None else query.time, int(seconds[-1])
        self.told, self.now = asked is not None, last if asked is None else max(asked, last)
        local = np.concatenate([seconds + shift, self.now + shift[-1:]])
        hours, days = (local % DAY / HOUR).astype(np.float32), (local - DAWN) % WEEK // DAY
        self.seconds, self.hours, self.days = seconds[2:], hours[2:-1], days[2:-1]
        self.previous_hours, self.hour, self.day = hours[1:-2], float(hours[-1]), int(days[-1])
        minutes = np.maximum(seconds[2:] - seconds[1:-1], 0).astype(np.float32) / 60
        self.gaps, self.wait = np.log(minutes + 1), log1p((self.now - last) / 60)

    @property
    def angle(self) -> float:
        return self.hour * (tau / 24)

    def context(self, visits: Visits, freshness: float, *, timed: bool) -> Features:
        """[CONTEXT] how long and how varied the history is, and what the time is."""
        clock = [
            self.told,
            self.wait / 4,
            float(self.gaps[-1]) / 4 - 1,
            *(cos(self.angle), sin(self.angle), self.day > 4),
            freshness - 1,
        ]
        return np.array([*visits.summary, *(each * timed for each in clock)], np.float32)
