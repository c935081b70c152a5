"""The arrays that the library learns from. Users, items and categories are numbered from 0."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack
from torch import Tensor

from ..core import Domain, Need, NextstopError
from . import mapped
from .facets import (
    Behaviours,
    Clock,
    Content,
    Domains,
    Facets,
    Features,
    Floats,
    Ints,
    Places,
    required,
)
from .mapped import Arrays, concatenated, in_blocks

# What is ranked: each held-out event in its turn, or else one set of items for each user.
HeldOut = Literal["events", "sets", "cold-items", "cold-users"]

UNKNOWN_USER = -1
"""The value in `Log.user` for a user who has no training events."""
MAX_BEHAVIOURS = 16


class Part(IntEnum):
    """The split that an event belongs to: `TRAIN`, `VALID`, `TEST` or `HISTORY`.

    `HISTORY` events are input to the model, but are never trained on or scored.
    """

    TRAIN = 0
    VALID = 1
    TEST = 2
    HISTORY = 3


@dataclass(frozen=True)
class Catalogue:
    """The number of items and users, and the items' attributes. It sizes a model's embeddings.

    Items, users and categories are numbered from 0. Only `items` and `users` are required.

    Attributes:
        items: The number of items, V.
        users: The number of users who have training events.
        coordinates: [V, 2] latitude and longitude in degrees, or NaN where they are unknown.
        category: [V] each item's category number.
        source_items: For cross-domain data, how many items, the last ones, are the source domain's.
            The others are the target domain's, and only they are recommended. With one domain, 0.
        behaviours: For multi-behaviour data, how many kinds of action there are, such as click and
            buy. They are numbered from the weakest to the strongest.
        auxiliary: How many of the behaviours, the first ones, are not what a recommendation is for.
        content: [V, C] each item's C features, all zero where nothing is known of it.
        user_width: How many features a user has. See `Log.user_content`.
    """

    items: int
    users: int
    coordinates: Floats | None = None
    category: Ints | None = None
    source_items: int = 0
    behaviours: int = 0
    auxiliary: int = 0
    content: Features | None = None
    user_width: int = 0

    @property
    def target_items(self) -> int:
        return self.items - self.source_items

    @cached_property
    def facets(self) -> Facets:
        """The facets that the items have. `Log.facets` adds the clock and the users' content."""
        placed = self.coordinates is not None and np.isfinite(self.coordinates).any()
        return Facets(
            Places(required(self.coordinates)) if placed else None,
            None,
            Domains(self.target_items) if self.source_items else None,
            Behaviours(self.behaviours, self.auxiliary) if self.behaviours else None,
            None if self.content is None else Content(self.content, None),
        )

    def points(self) -> Tensor:
        """[V, 3] the items' unit vectors, for a model or a sampler that needs coordinates."""
        return required(self.facets.places).vectors()

    def span(self, domain: Domain) -> slice:
        """The numbers of a domain's items."""
        start = self.target_items if domain == "source" else 0
        return slice(start, self.target_items if domain == "target" else self.items)

    def arrays(self) -> Arrays:
        """A form that safetensors can store."""
        sizes = np.array([self.items, self.users, self.source_items])
        kinds = np.array([self.behaviours, self.auxiliary]) if self.behaviours else None
        return _present(
            sizes=sizes,
            coordinates=self.coordinates,
            category=self.category,
            kinds=kinds,
            content=self.content,
            user_width=np.array([self.user_width]) if self.user_width else None,
        )

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        items, users, source_items = arrays["sizes"].tolist()
        places, category = arrays.get("coordinates"), arrays.get("category")
        kinds, auxiliary = arrays["kinds"].tolist() if "kinds" in arrays else (0, 0)
        features = arrays.get("content"), int(arrays.get("user_width", [0])[0])
        return cls(items, users, places, category, source_items, kinds, auxiliary, *features)


class Block(NamedTuple):
    """Some consecutive histories as a `log`, and the numbers of its first `history` and `row`."""

    log: "Log"
    history: int
    row: int


@dataclass(frozen=True)
class Log:
    """An interaction log as flat arrays: S users' histories laid end to end, N events in all.

    A history is one user's events in time order, and a row is an event's index in the arrays. With
    two domains, a history holds the events of both. A large log's arrays are memory-mapped, so code
    that passes over all of its events should iterate over `blocks()`.

    Attributes:
        catalogue: The V items and the users that the numbers refer to.
        offsets: [S + 1] history s is the rows `offsets[s]:offsets[s + 1]`. It may be empty.
        user: [S] each history's user, or `UNKNOWN_USER` for someone without training events.
        item: [N] each event's item, from 0 to V − 1.
        part: [N] each event's split, as a `Part`.
        time: [N] seconds since 1970, UTC.
        hour: [N] the local hour of the week, 0 for Monday's first, up to 167.
        repeats: Whether a visited item may be recommended again.
        behaviour: [N] the set of what was done with the item: bit k stands for behaviour k.
        ordered: Whether the order of a history's events means anything.
        held_out: How validation and test events are ranked. With `events`, each is predicted from
            all that precede it. With `sets`, each user gets one ranking for all of their held-out
            items. `cold-items` and `cold-users` do the same for a cold-start split. Cold users are
            those who are `UNKNOWN_USER`.
        item_part: [V] for `cold-items`, the `Part` that each item is assigned to. `TRAIN` is warm.
        user_content: [S, C] the C features of each history's user, all zero where nothing is known.

    Raises:
        NextstopError: If the arrays' lengths disagree, or a number is outside the catalogue.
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
    ordered: bool = True
    held_out: HeldOut = "events"
    item_part: Ints | None = None
    user_content: Features | None = None

    def __post_init__(self) -> None:
        sizes = {len(column) for column in self.columns().values()}
        if sizes != {self.offsets[-1]} or len(self.offsets) != len(self.user) + 1:
            raise NextstopError("A log needs one value per event, and one user per history.")
        if not _lie_in(self.item, 0, self.catalogue.items):
            raise NextstopError(f"Items must be numbered from 0 to {self.catalogue.items - 1}.")
        if not _lie_in(self.user, UNKNOWN_USER, self.catalogue.users):
            most = self.catalogue.users - 1
            raise NextstopError(f"Users must be numbered from 0 to {most}, or be UNKNOWN_USER.")
        scored = (self.rows(part) for part in (Part.VALID, Part.TEST))
        if self.catalogue.source_items and any(self.within("source")[at].any() for at in scored):
            raise NextstopError("Source events are never scored: mark held-out ones as HISTORY.")
        kinds = self.catalogue.behaviours
        if self.behaviour is not None and not _lie_in(self.behaviour, 1, 1 << kinds):
            raise NextstopError(f"Each set must hold some of the catalogue's {kinds} behaviours.")
        if (self.held_out == "cold-items") != (self.item_part is not None):
            raise NextstopError('item_part and held_out = "cold-items" go together.')
        if self.held_out != "events" and self.catalogue.source_items:
            raise NextstopError("Two domains are cut in order, so their held-out rows are events.")
        shape = (len(self.user), 0) if self.user_content is None else self.user_content.shape
        if shape != (len(self.user), self.catalogue.user_width):
            raise NextstopError("user_content needs the catalogue's user_width for each history.")

    def columns(self) -> dict[str, Ints]:
        """The arrays that hold one value per event, by name, without the absent ones."""
        return {name: a for name in _PER_EVENT if (a := getattr(self, name)) is not None}

    @property
    def sequence(self) -> Ints:
        """[N] the history that each event belongs to."""
        return np.repeat(np.arange(len(self.user)), np.diff(self.offsets))

    def sequence_at(self, rows: Ints) -> Ints:
        """`sequence[rows]`, at a cost that follows only the number of `rows`."""
        return np.searchsorted(self.offsets, rows, "right") - 1

    @property
    def facets(self) -> Facets:
        facets, users = self.catalogue.facets, self.user_content
        return facets._replace(
            clock=None if self.time is None or self.hour is None else Clock(self.time, self.hour),
            behaviours=None if self.behaviour is None else facets.behaviours,
            content=facets.content if users is None else Content(self.catalogue.content, users),
        )

    def offers(self) -> set[Need]:
        """All that this log has of what a model's or a sampler's `needs` can name."""
        places, _, domains, behaviours, content = self.facets
        present: dict[Need, object] = {
            "an order": self.ordered,
            "times": self.time is not None,
            "coordinates": places,
            "categories": self.catalogue.category is not None,
            "two domains": domains,
            "behaviours": behaviours,
            "content": content,
        }
        return {need for need, facet in present.items() if facet}

    def blocks(self) -> Iterator[Block]:
        """The log in blocks of whole histories, each of a few million events at most."""
        if len(self.item) <= mapped.BLOCK_ROWS:
            yield Block(self, 0, 0)
            return
        cuts = np.searchsorted(self.offsets, np.arange(0, len(self.item), mapped.BLOCK_ROWS))
        for first, stop in pairwise(np.unique([*cuts, len(self.user)]).tolist()):
            offsets = self.offsets[first : stop + 1]
            rows = slice(int(offsets[0]), int(offsets[-1]))
            yield Block(
                self._select(rows, offsets - rows.start, slice(first, stop)), first, rows.start
            )
            mapped.release(*self.columns().values())

    @staticmethod
    def end_to_end(logs: Iterable["Log"]) -> "Log":
        """The histories of one or more `logs` over one catalogue. They are read one at a time."""
        first = next(rest := iter(logs))
        if (second := next(rest, None)) is None:
            return first
        arrays: dict[str, Any] = concatenated(
            _present(user=each.user, user_content=each.user_content, lengths=np.diff(each.offsets))
            | each.columns()
            for each in chain([first, second], rest)
        )
        return replace(first, offsets=np.append(0, arrays.pop("lengths").cumsum()), **arrays)

    def rows(self, part: Part) -> Ints:
        return np.flatnonzero(np.concatenate([each == part for each in in_blocks(self.part)]))

    def warm_items(self) -> Ints | None:
        """The only items that training may see, if others have been held out as cold."""
        return None if self.item_part is None else np.flatnonzero(self.item_part == Part.TRAIN)

    def counts(self) -> Ints:
        """[V] how many events each item has."""
        return self._tally(in_blocks(self.item))

    def visitors(self) -> Ints:
        """[V] how many histories each item is in."""
        items = self.catalogue.items
        return self._tally(np.unique(each.log.pairs()) % items for each in self.blocks())

    def _tally(self, blocks: Iterable[Ints]) -> Ints:
        counts = np.zeros(self.catalogue.items, np.int64)
        for items in blocks:
            counts += np.bincount(items, minlength=len(counts))
        return counts

    def pairs(self) -> Ints:
        """[N] a key for each event's (history, item) pair: history · V + item."""
        return self.sequence * self.catalogue.items + self.item

    def matrix(self) -> csr_array:
        """[S, V] 1 where the history has the item."""

        def of_block(log: Log) -> csr_array:
            cells = np.divmod(np.unique(log.pairs()), log.catalogue.items)
            shape = len(log.user), log.catalogue.items
            return csr_array((np.ones(len(cells[0]), np.float32), cells), shape=shape)

        return csr_array(vstack([of_block(each.log) for each in self.blocks()], "csr"))

    def within(self, domain: Domain) -> NDArray[np.bool_]:
        """[N] which events are in `domain`."""
        span = self.catalogue.span(domain)
        return np.concatenate([(i >= span.start) & (i < span.stop) for i in in_blocks(self.item)])

    def only(self, domain: Domain) -> "Log":
        """Every history, with one domain's events alone."""
        return self.where(self.within(domain))

    def where(self, kept: NDArray[np.bool_]) -> "Log":
        """Every history, with only the events that are `kept` [N]."""

        def of_block(log: Log, start: int) -> Log:
            rows = np.flatnonzero(kept[start : start + len(log.item)])
            return log._select(rows, np.searchsorted(rows, log.offsets), slice(None))

        if np.count_nonzero(kept) == len(self.item):
            return self
        return self.end_to_end(of_block(each.log, each.row) for each in self.blocks())

    def without_test(self) -> "Log":
        """Every history, without its test events."""
        return self.where(np.concatenate([each != Part.TEST for each in in_blocks(self.part)]))

    def training(self) -> "Log":
        """The training rows alone, without the histories that have none."""

        def of_block(log: Log) -> Log:
            rows = log.rows(Part.TRAIN)
            kept, lengths = np.unique(log.sequence[rows], return_counts=True)
            return log._select(rows, np.concatenate([[0], np.cumsum(lengths)]), kept)

        return self.end_to_end(of_block(each.log) for each in self.blocks())

    def _select(self, rows: Ints | slice, offsets: Ints, histories: Ints | slice) -> Self:
        columns: dict[str, Any] = {name: a[rows] for name, a in self.columns().items()}
        if self.user_content is not None:
            columns["user_content"] = self.user_content[histories]
        return replace(self, offsets=offsets, user=self.user[histories], **columns)

    def arrays(self) -> Arrays:
        """A form that safetensors can store."""
        columns = {name: getattr(self, name) for name in _LOG_ARRAYS}
        rules = [self.repeats, self.ordered, get_args(HeldOut).index(self.held_out)]
        return self.catalogue.arrays() | _present(**columns, rules=np.array(rules))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        columns: dict[str, Any] = {name: arrays[name] for name in _LOG_ARRAYS if name in arrays}
        repeats, ordered, held_out = arrays["rules"].tolist()
        columns |= {"repeats": bool(repeats), "ordered": bool(ordered)}
        return cls(Catalogue.from_arrays(arrays), **columns, held_out=get_args(HeldOut)[held_out])


_PER_EVENT = ("item", "part", "time", "hour", "behaviour")
_LOG_ARRAYS = ("offsets", "user", "item_part", "user_content", *_PER_EVENT)


def _present(**arrays: NDArray[Any] | None) -> Arrays:
    return {name: np.ascontiguousarray(a) for name, a in arrays.items() if a is not None}


def _lie_in(values: Ints, start: int, stop: int) -> bool:
    return not any(np.any((each < start) | (each >= stop)) for each in in_blocks(values))
