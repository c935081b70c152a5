"""What a batch's slots know: each one's latest events, and the moment of its request.

Shapes: B windows of L slots (a slot holds one event), Q of those slots, M events in a slot's
memory, J = M − 1 + L events in all the memories of a window, D distinct items among those.
"""

from functools import cached_property
from math import tau
from typing import NamedTuple

import torch
from torch import Tensor

from ....data import DAY, HOUR, WEEK, Atlas, Batch, zone_shift
from ....kernels import count_or_bound

DAWN = 4 * HOUR  # the small hours belong to the day before
RECENT_EVENTS = 8  # in `Seen.recent`, a visit counts exp(−events since / this)


class Moment(NamedTuple):
    """Some times, in UTC `seconds`, and as the local `hour` of the day and `day` of the week."""

    seconds: Tensor
    hour: Tensor
    day: Tensor

    @classmethod
    def at(cls, seconds: Tensor, shift: Tensor) -> "Moment":
        local = seconds + shift
        return cls(seconds, (local % DAY).float() / HOUR, ((local - DAWN) % WEEK // DAY).float())

    @property
    def weekend(self) -> Tensor:
        return (self.day - 4).clamp_(0, 1)

    @property
    def angle(self) -> Tensor:
        return self.hour * (tau / 24)

    def select(self, index: Tensor) -> "Moment":
        return Moment(*(column.flatten()[index] for column in self))


class Seen(NamedTuple):
    """[Q, D] the `visits` to each distinct item in a slot's memory, and their `recent` weight."""

    visits: Tensor
    recent: Tensor


def log_minutes(seconds: Tensor) -> Tensor:
    return (seconds.float().clamp_(min=0) / 60).log1p_()


class Recent:
    """The events of a batch's windows, with the M − 1 that came before each window.

    Attributes:
        real: [B, J] 1 for an event, and 0 for the padding before a history's start.
        item: [B, J], as are `previous`, the item before each, `moment` and `gap`.
        distinct: [B, D] the window's distinct items. Padding repeats the first of them.
        number: [B, J] each event's item as an index into `distinct`.
        told: [B, L] 1 where the time of the request is known. Elsewhere it is the last event's.
        now: [B, L] the moment of each slot's request.
    """

    def __init__(self, batch: Batch, memory: int, atlas: Atlas | None, untimed: float) -> None:
        """`untimed` is the share of the requests whose time is hidden at random."""
        self.batch, self.atlas, timeline = batch, atlas, batch.timeline
        self.length = batch.rows.shape[1]
        start = timeline.starts[batch.sequence].unsqueeze(1)
        self.events = (batch.rows - start + 1).clamp_(1, memory)  # [B, L] in each slot's memory
        self.memory = count_or_bound(self.events.max(), memory)
        before = batch.rows[:, :1] + torch.arange(1 - self.memory, 0, device=start.device)
        rows = torch.cat([before, batch.rows], 1)
        self.real = (rows >= start).float()
        rows = rows.maximum(start.minimum(batch.rows[:, :1]))
        earlier = (rows - 1).maximum(rows.minimum(start))
        items, nothing = timeline.columns["item"], torch.zeros_like(rows[:1, :1])
        self.item, self.previous = items[rows], items[earlier]
        self.second_previous = items[(earlier - 1).maximum(rows.minimum(start))]
        self.opens = (rows <= start).float()  # whether an event is its history's first
        self._number_items(min(rows.shape[1], timeline.visits.most))

        def clock(at: Tensor) -> tuple[Tensor, Tensor]:
            if "time" not in timeline.columns:
                return nothing.expand_as(at), nothing.expand_as(at)
            time = timeline.columns["time"][at]
            return time, zone_shift(time, timeline.columns["hour"][at])

        time, shift = clock(rows)
        self.moment, self.previous_moment = Moment.at(time, shift), Moment.at(*clock(earlier))
        self.gap = log_minutes(time - self.previous_moment.seconds)
        last, asked = self.latest(time), batch.request_time
        self.told = torch.full_like(last, asked is not None, dtype=torch.float32)
        if untimed:
            self.told *= torch.rand_like(self.told) >= untimed
        now = last if asked is None else asked.where(self.told > 0, last)
        self.now, self.wait = Moment.at(now, self.latest(shift)), log_minutes(now - last)

    def _number_items(self, most: int) -> None:
        ordered, order = self.item.sort(1)
        numbers = (ordered.diff(dim=1, prepend=ordered[:, :1]) != 0).cumsum(1)
        self.number = torch.empty_like(numbers).scatter_(1, order, numbers)
        width = count_or_bound(numbers.max() + 1, most)
        self.distinct = ordered[:, :1].repeat(1, width).scatter_(1, numbers, ordered)

    def latest(self, values: Tensor) -> Tensor:
        """[B, L] of `values` [B, J], those of each slot's own event."""
        return values[:, self.memory - 1 :]

    def column(self, slots: Tensor) -> Tensor:
        """[Q] where each slot's own event is in a flattened array [B·J]."""
        return slots + (slots // self.length + 1) * (self.memory - 1)

    def remembered(self, values: Tensor, column: Tensor, count: int) -> Tensor:
        """[Q, count] of `values` [B, J], those of the last `count` events up to each `column`."""
        return values.flatten().unfold(0, count, 1).index_select(0, column - (count - 1))

    @cached_property
    def bin(self) -> Tensor:
        """[B, J] `number`, but with D for padding, so that a sum can set it aside."""
        return self.number.where(self.real > 0, self.distinct.shape[1])

    def seen(self, slots: Tensor) -> Seen:
        bins = self.remembered(self.bin, self.column(slots), self.memory)
        steps = torch.arange(1.0 - self.memory, 1, device=slots.device)
        weights = torch.ones_like(steps), (steps / RECENT_EVENTS).clamp_(min=-30).exp_()
        shape = len(slots), self.distinct.shape[1] + 1
        sums = (steps.new_zeros(shape).scatter_add_(1, bins, w.expand_as(bins)) for w in weights)
        return Seen(*(each[:, :-1] for each in sums))

    def here(self, slots: Tensor) -> Tensor:
        """[Q, 3] where each request is made: at its own position, or else at the last place."""
        assert self.atlas is not None
        last = self.batch.item.flatten()[slots]
        return self.atlas.start(last, self.batch.request_position(slots))
