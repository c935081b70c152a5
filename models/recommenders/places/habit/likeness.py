"""In what ways each of a user's earlier visits is like the visit that is about to happen.

Shapes: Q slots, each of which remembers M events, and F measures. Most measures are 0 for a visit
that is just like the present, and grow with the difference.
"""

from collections.abc import Iterator
from math import tau
from typing import NamedTuple

import torch
from torch import Tensor

from ....data import EARTH_RADIUS_KM, HOUR
from .recent import Recent

NEARBY_KM = 0.5
MONTH_HOURS = 720.0


class Parts(NamedTuple):
    """Which groups of measures are in use."""

    transitions: bool
    clock: bool
    rhythm: bool
    distance: bool


def measure_names(parts: Parts) -> list[str]:
    """The measures, in the order in which `Likeness.of` gives them."""
    names = ["one", "log steps", "steps"]
    names += ["other previous", "other second previous", "other next"] * parts.transitions
    names += ["previous distance"] * (parts.transitions and parts.distance)
    names += ["log age", "age", "other gap", "gap"] * parts.clock
    rhythm = ["hours apart", "cosine", "sine", "other day", "other kind of day", "previous cosine"]
    return names + rhythm * parts.rhythm


class Likeness:
    """Compares visits with the present. What the comparisons share is worked out once."""

    def __init__(self, recent: Recent, parts: Parts) -> None:
        self.recent, self.parts = recent, parts
        # Ids are compared as floats, which is quicker than to convert each result.
        self.item, self.previous = recent.item.float(), recent.previous.float() - recent.opens * 0.5
        self.second_previous = recent.second_previous.float()
        self.seconds, self.weekend = recent.moment.seconds.double(), recent.moment.weekend
        self.previous_angle = recent.previous_moment.angle
        if recent.atlas and parts.distance:
            self.previous_point = recent.atlas.points[recent.previous].permute(2, 0, 1).contiguous()

    def of(self, slots: Tensor, count: int) -> Tensor:
        """[Q, F, count] the measures of the last `count` events of each slot, the latest last."""
        return torch.stack([each.expand(len(slots), count) for each in self._all(slots, count)], 1)

    def _all(self, slots: Tensor, count: int) -> Iterator[Tensor]:
        recent, parts = self.recent, self.parts
        column, now = recent.column(slots), recent.now.select(slots)

        def then(values: Tensor) -> Tensor:
            return recent.remembered(values, column, count)

        def last(values: Tensor) -> Tensor:
            return values.flatten()[column, None]

        def differs(values: Tensor, present: Tensor) -> Tensor:
            return (values - present).sign_().abs_()

        steps = torch.arange(count - 1.0, -1, -1, device=slots.device)
        yield from (torch.ones_like(steps), steps.log1p() / 2, steps / 100)
        if parts.transitions:
            item = last(self.item)
            yield differs(then(self.previous), item)
            yield differs(then(self.second_previous), item)
            yield torch.nn.functional.pad(differs(then(self.item)[:, 1:], item), (0, 1), value=1)
        if parts.transitions and parts.distance:
            here, points = recent.here(slots).unsqueeze(2), self.previous_point
            squares = then(points[0]).sub_(here[:, 0]).square_()
            for axis in (1, 2):
                step = then(points[axis]).sub_(here[:, axis])
                squares.addcmul_(step, step)
            yield squares.mul_((EARTH_RADIUS_KM / NEARBY_KM) ** 2).add_(1).log_().div_(4)
        if parts.clock:
            hours = then(self.seconds).sub_(now.seconds[:, None]).float().div_(-HOUR).clamp_(min=0)
            yield from ((hours + 1).log_().div_(2), (hours / MONTH_HOURS).clamp_(max=4))
            gap = then(recent.gap)
            yield from ((gap - recent.wait.flatten()[slots, None]).abs_().div_(3), gap / 6)
        if parts.rhythm:
            apart = now.hour[:, None] - then(recent.moment.hour)
            angle = apart * (tau / 24)
            yield apart.abs_().sub_(12).abs_().mul_(-3).add_(37).log_()  # ln(1 + 3 hours apart)
            yield from (angle.cos().sub_(1), angle.sin())
            yield differs(then(recent.moment.day), now.day[:, None])
            yield differs(then(self.weekend), now.weekend[:, None])
            yield then(self.previous_angle).sub_(last(recent.moment.angle)).cos_().sub_(1)
