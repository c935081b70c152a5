"""What a dataset may have besides users and items. Each facet is either present whole, or None.

Shapes: V items, N events, S histories, C features.
"""

from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ..core import NextstopError
from .geo import unit_vectors

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Features = NDArray[np.float32]
Facet = TypeVar("Facet")
_Numbers = TypeVar("_Numbers", Tensor, Ints)

HOUR, DAY, WEEK = 3600, 24 * 3600, 7 * 24 * 3600  # in seconds


class Places(NamedTuple):
    """Where the items are: `degrees` [V, 2] of latitude and longitude, or NaN where unknown."""

    degrees: Floats

    @property
    def known(self) -> NDArray[np.bool_]:
        """[V] which items have a position."""
        return np.asarray(np.isfinite(self.degrees).all(1))

    def vectors(self, *, as_origins: bool = False) -> Tensor:
        """[V, 3] every item's unit vector. Float32 holds it to under a metre.

        An item without a position could be anywhere, so it gets a point high above the middle of
        the others: at a typical distance from all of them, and near to none. With `as_origins` it
        lies as far below instead, so that two such items are not near each other either.
        """
        points, known = unit_vectors(torch.tensor(self.degrees).double()), torch.tensor(self.known)
        if not known.all():
            middle = F.normalize(points[known].median(0).values, dim=0)
            height = (points[known] - middle).norm(dim=1).median()
            points[~known] = middle * (1 - height if as_origins else 1 + height)
        return points.float()


class Clock(NamedTuple):
    """When the events were: `time` [N] in seconds since 1970, and the local `hour` of the week."""

    time: Ints
    hour: Ints

    @property
    def hour_of_day(self) -> Ints:
        return self.hour % 24

    @property
    def is_weekend(self) -> NDArray[np.bool_]:
        return self.hour >= 5 * 24


def zone_shift(time: _Numbers, hour: _Numbers) -> _Numbers:
    """The seconds to add to each `time` for its local time since a Monday's start, to the hour.

    A request takes the shift of the event before it. The next event's would tell where that is.
    """
    return (hour - time // HOUR) % (WEEK // HOUR) * HOUR


class Domains(NamedTuple):
    """Two domains. Items are numbered so that the `target_items`, to recommend, come first."""

    target_items: int

    def in_target(self, items: Tensor) -> Tensor:
        return items < self.target_items


class Behaviours(NamedTuple):
    """The `kinds` of action, as bits of a set. The `auxiliary` lowest bits are never targets."""

    kinds: int
    auxiliary: int

    def has_target(self, sets: Ints | Tensor) -> Any:
        """Which `sets` hold a behaviour that recommendations are for."""
        return sets >> self.auxiliary > 0


class Content(NamedTuple):
    """Features of the `items` [V, C], of each history's user [S, C], or of both."""

    items: Features | None
    users: Features | None


class Facets(NamedTuple):
    places: Places | None
    clock: Clock | None
    domains: Domains | None
    behaviours: Behaviours | None
    content: Content | None


def required(facet: Facet | None) -> Facet:
    """`facet`, which must be present. For code whose settings have declared that they need it."""
    if facet is None:
        raise NextstopError("This dataset lacks something that the model or the sampler needs.")
    return facet
