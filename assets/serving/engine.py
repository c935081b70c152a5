"""Answers requests with one model. The shell, Python and the server all come here.

A request touches only arrays: its user's events, and the masks of its filters.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...models import (
    Log,
    Model,
    ModelConfig,
    Query,
    SettingError,
    Timeline,
    best_items,
    reasons,
    similar_items,
)
from ...models.core import Need
from ...models.data import Floats, Ints, SingleQuery
from ...models.evaluation import SingleLists, require_length
from ..settings import DatasetSettings
from .arrivals import Arrivals
from .errors import RequestError, in_field
from .histories import Events
from .items import Items, Mask, Point
from .moments import SECOND
from .options import OptionReader, Options

# The most requests in one query, and the most booleans in all their masks.
_MOST_REQUESTS = 2048
_MOST_CELLS = 1 << 24


class Ask(NamedTuple):
    """One request. `user` finds what the model has learnt of them, and "" is a stranger."""

    user: str
    events: Events
    options: Options


class Answer(NamedTuple):
    """One list.

    Attributes:
        items: Their numbers, the best first.
        fallback: Whether the model could read nothing of the user.
        is_lost: Whether a radius had no centre, since the user has been at no known position.
    """

    items: Ints
    scores: Floats
    fallback: bool
    reasons: list[str] | None
    is_lost: bool


class _Request(NamedTuple):
    ask: Ask
    events: Events
    time: int | None
    allowed: Mask | None
    is_lost: bool


@dataclass(frozen=True)
class Engine:
    """A model with its ids.

    Attributes:
        shortlist: Whether a large catalogue is searched through the model's own index.
    """

    model: Model
    config: ModelConfig
    known: Arrivals
    items: Items
    settings: DatasetSettings
    shortlist: bool = False

    @cached_property
    def options(self) -> OptionReader:
        return OptionReader(self.config, self.known.id_map, self.items, self.settings)

    def answer(self, asks: Sequence[Ask]) -> list[Answer]:
        """A list for each request. Those that tell the model the same things are scored at once."""
        answers, groups = dict[int, Answer](), defaultdict[object, list[int]](list)
        for number, (_, _, o) in enumerate(asks):
            told = o.at is None, o.near is None, not o.behaviours
            unfiltered = o.allowed is None and o.within_km is None
            groups[*told, unfiltered, o.k, o.new_only, o.explain].append(number)
        for numbers in groups.values():
            first, size = asks[numbers[0]].options, _MOST_REQUESTS
            if first.allowed is not None or first.within_km is not None:
                size = min(size, max(_MOST_CELLS // len(self.items), 1))
            for start in range(0, len(numbers), size):
                part = numbers[start : start + size]
                found = self._rank([self._request(asks[number]) for number in part])
                answers.update(zip(part, found, strict=True))
        return [answers[number] for number in range(len(asks))]

    def query(self, asks: Sequence[Ask]) -> Query:
        """What the model is asked for requests that tell it the same things."""
        return self._query([self._request(ask) for ask in asks])

    def warnings(self, options: Options) -> list[str]:
        """What the caller should know of how their options were taken."""
        found = list(options.warnings)
        if options.at is not None and self.config.track != "time":
            found.append(
                f"{self.config.name} is not told the time, so `at` only leaves out later events. "
                "habit-now and most-visited-now are told it."
            )
        return found

    def similar(self, item: str, k: int) -> tuple[Ints, Floats]:
        """The numbers and scores of an item's k nearest neighbours."""
        with in_field("k"):
            require_length(k)
        if not (numbers := self.items.numbers(item.strip())):
            raise RequestError(f"The model does not know the item {item!r}.", "item")
        items, scores = similar_items(self.model, numbers[0], k)
        return np.asarray(items), np.asarray(scores)

    def _request(self, ask: Ask) -> _Request:
        options, events, time = ask.options, ask.events, None
        if options.at is not None:
            events, time = options.at.cut(events)
        if options.within_km is None or options.near is not None:
            return _Request(ask, events, time, options.allowed, False)
        if (centre := self._last_place(events)) is None:
            return _Request(ask, events, time, np.zeros(len(self.items), bool), True)
        allowed = self.items.within(centre, options.within_km)
        if options.allowed is not None:
            allowed &= options.allowed
        return _Request(ask, events, time, allowed, False)

    def _last_place(self, events: Events) -> Point | None:
        assert self.items.degrees is not None
        places = self.items.degrees[events["item"]]
        placed = places[np.isfinite(places[:, 0])]
        return (placed[-1, 0], placed[-1, 1]) if len(placed) else None

    def _rank(self, requests: list[_Request]) -> list[Answer]:
        options, query = requests[0].ask.options, None
        if single := self._single:
            queries = [self._single_query(request) for request in requests]
            lists = single.best_items(queries, options.k, shortlist=self.shortlist)
            unread = [not len(single.readable(each).item) for each in queries]
        else:
            query = self._query(requests)
            lists = best_items(self.model, query, options.k, shortlist=self.shortlist)
            unread = _unreadable(query.timeline.log, self.model).tolist()
        why = None
        if options.explain:
            why = reasons(self.model, query or self._query(requests), lists)
        ends = np.searchsorted(lists.sequence, np.arange(len(requests) + 1)).tolist()
        return [
            Answer(lists.item[a:b], lists.score[a:b], fallback, why and why[a:b], request.is_lost)
            for request, fallback, a, b in zip(requests, unread, ends, ends[1:], strict=False)
        ]

    @cached_property
    def _single(self) -> SingleLists | None:
        return SingleLists.of(self.model)

    def _single_query(self, request: _Request) -> SingleQuery:
        query, options = self.known.single(request.events), request.ask.options
        _require_facets(self.config, self.settings.is_ordered, query.clock is not None, False)
        time = request.time if self.config.track == "time" else None
        return query._replace(
            time=None if time is None else time // SECOND,
            position=options.near,
            candidates=request.allowed,
            new_only=options.new_only,
        )

    def _query(self, requests: list[_Request]) -> Query:
        log = self.known.log([r.ask.user for r in requests], [r.events for r in requests])
        _require_facets(self.config, log.ordered, log.time is not None, log.behaviour is not None)
        options = [request.ask.options for request in requests]
        first, masks = options[0], [request.allowed for request in requests]
        told = first.at is not None and self.config.track == "time"
        placed = first.near is not None and log.catalogue.coordinates is not None
        return Query(
            Timeline(log, self.model.popularity.device),
            np.arange(len(requests)),
            log.offsets[1:],
            behaviour=np.array([o.behaviours for o in options]) if first.behaviours else None,
            time=np.array([request.time for request in requests]) // SECOND if told else None,
            position=np.array([o.near for o in options]) if placed else None,
            candidates=masks[0] if all(mask is masks[0] for mask in masks) else np.array(masks),
            new_only=first.new_only,
        )


def _require_facets(model: ModelConfig, ordered: bool, timed: bool, behaviours: bool) -> None:
    """The last good model may be older than the stored events."""
    has: dict[Need, bool] = {"an order": ordered, "times": timed, "behaviours": behaviours}
    if lost := " and ".join(sorted(need for need in model.needs() if not has.get(need, True))):
        raise SettingError(f"{model.name} was trained with {lost}, which the events now lack.")


def _unreadable(log: Log, model: Model) -> Mask:
    """Which histories hold nothing that the model reads, not even content."""
    read = log.only(model.reads) if log.catalogue.source_items else log
    empty = read.offsets[1:] == read.offsets[:-1]
    return np.asarray(empty if log.user_content is None else empty & ~log.user_content.any(1))
