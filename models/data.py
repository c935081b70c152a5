"""The arrays that the library learns from. Users, items and categories are numbered from 0."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from .config import Domain, Need
from .errors import NextstopError

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Arrays = dict[str, NDArray[Any]]

UNKNOWN_USER = -1
MAX_BEHAVIOURS = 16


class Part(IntEnum):
    """What an event is used for. `HISTORY` rows are only ever input."""

    TRAIN = 0
    VALID = 1
    TEST = 2
    HISTORY = 3


@dataclass(frozen=True)
class Catalogue:
    """What a model is sized by.

    Attributes:
        items: The number of items, V.
        users: The number of users who have training rows.
        coordinates: [V, 2] latitude and longitude in degrees.
        category: [V] each item's category.
        source_items: How many items, the last ones, are the source domain's. The others are the
            target's, and only they are recommended. With one domain, all are the target's.
        behaviours: How many kinds of action there are, K, from the weakest to the strongest.
        auxiliary: How many of them, the first ones, are not what a recommendation is for.
    """

    items: int
    users: int
    coordinates: Floats | None = None
    category: Ints | None = None
    source_items: int = 0
    behaviours: int = 0
    auxiliary: int = 0

    @property
    def target_items(self) -> int:
        return self.items - self.source_items

    def span(self, domain: Domain) -> slice:
        """The numbers of a domain's items."""
        start = self.target_items if domain == "source" else 0
        return slice(start, self.target_items if domain == "target" else self.items)

    def arrays(self) -> Arrays:
        """A form that safetensors can store."""
        sizes = np.array([self.items, self.users, self.source_items])
        kinds = np.array([self.behaviours, self.auxiliary]) if self.behaviours else None
        return _present(
            sizes=sizes, coordinates=self.coordinates, category=self.category, kinds=kinds
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        items, users, source_items = arrays["sizes"].tolist()
        places, category = arrays.get("coordinates"), arrays.get("category")
        kinds = arrays["kinds"].tolist() if "kinds" in arrays else []
        return cls(items, users, places, category, source_items, *kinds)


@dataclass(frozen=True)
class Log:
    """S histories laid end to end, N events in all, each history in time order.

    With two domains, a history holds the events of both.

    Attributes:
        offsets: [S + 1] history s is rows offsets[s] to offsets[s + 1]. It may be empty.
        user: [S] whose history it is, or `UNKNOWN_USER` for someone without training rows.
        item: [N].
        part: [N] each event's `Part`.
        time: [N] seconds since 1970, UTC.
        hour: [N] the local hour of the week, 0 for Monday's first, up to 167.
        repeats: Whether a visited item may be recommended again.
        behaviour: [N] the set of what was done with the item: bit k stands for behaviour k.
    """

    catalogue: Catalogue
    offsets: Ints
    user: Ints
    item: Ints
    part: Ints
    time: Ints | None = None
    hour: Ints | None = None
    repeats: bool = True
    behaviour: Ints | None = None

    def __post_init__(self) -> None:
        sizes = {len(column) for column in self.columns().values()}
        if sizes != {self.offsets[-1]} or len(self.offsets) != len(self.user) + 1:
            raise NextstopError("A log needs one value per event, and one user per history.")
        if np.any((self.item < 0) | (self.item >= self.catalogue.items)):
            raise NextstopError(f"Items must be numbered from 0 to {self.catalogue.items - 1}.")
        if np.any(self.within("source") & np.isin(self.part, [Part.VALID, Part.TEST])):
            raise NextstopError("Source events are never scored: mark held-out ones as HISTORY.")
        kinds = self.catalogue.behaviours
        if self.behaviour is not None and np.any((self.behaviour < 1) | (self.behaviour >> kinds)):
            raise NextstopError(f"Each set must hold some of the catalogue's {kinds} behaviours.")

    def columns(self) -> dict[str, Ints]:
        """The arrays that it has with one value per event."""
        return {name: a for name in _PER_EVENT if (a := getattr(self, name)) is not None}

    @property
    def sequence(self) -> Ints:
        """[N] the history that each event belongs to."""
        return np.repeat(np.arange(len(self.user)), np.diff(self.offsets))

    def offers(self) -> set[Need]:
        held: dict[Need, object] = {
            "times": self.time,
            "coordinates": self.catalogue.coordinates,
            "categories": self.catalogue.category,
            "two domains": self.catalogue.source_items or None,
            "behaviours": self.behaviour,
        }
        return {need for need, array in held.items() if array is not None}

    def rows(self, part: Part) -> Ints:
        return np.flatnonzero(self.part == part)

    def counts(self) -> Ints:
        """[V] how many events each item has."""
        return np.bincount(self.item, minlength=self.catalogue.items)

    def visitors(self) -> Ints:
        """[V] how many histories each item is in."""
        items = self.catalogue.items
        return np.bincount(np.unique(self.sequence * items + self.item) % items, minlength=items)

    def within(self, domain: Domain) -> NDArray[np.bool_]:
        """[N] which events are in `domain`."""
        span = self.catalogue.span(domain)
        return np.asarray((self.item >= span.start) & (self.item < span.stop))

    def only(self, domain: Domain) -> Self:
        """Every history, with one domain's events alone."""
        rows = np.flatnonzero(self.within(domain))
        return self._select(rows, np.searchsorted(rows, self.offsets), self.user)

    def training(self) -> Self:
        """The training rows alone, without the histories that have none."""
        rows = self.rows(Part.TRAIN)
        kept, lengths = np.unique(self.sequence[rows], return_counts=True)
        return self._select(rows, np.concatenate([[0], np.cumsum(lengths)]), self.user[kept])

    def _select(self, rows: Ints, offsets: Ints, user: Ints) -> Self:
        columns: dict[str, Any] = {name: a[rows] for name, a in self.columns().items()}
        return replace(self, offsets=offsets, user=user, **columns)

    def arrays(self) -> Arrays:
        """A form that safetensors can store."""
        own = {name: getattr(self, name) for name in _LOG_ARRAYS}
        return self.catalogue.arrays() | _present(**own, repeats=np.array([self.repeats]))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        own = {name: arrays[name] for name in _LOG_ARRAYS if name in arrays}
        return cls(Catalogue.from_arrays(arrays), **own, repeats=bool(arrays["repeats"][0]))


_PER_EVENT = ("item", "part", "time", "hour", "behaviour")
_LOG_ARRAYS = ("offsets", "user", *_PER_EVENT)


def _present(**arrays: NDArray[Any] | None) -> Arrays:
    return {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}
