"""One distribution over one user's returns and first visits. It follows `HabitScorer`."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from .....data import Atlas, Features, Ints, SingleQuery
from .....scoring import SingleRanker
from ..layers import GAIN
from ..scorer import Heads
from ..shortlist import shortlist
from .arrays import Linear, as_array
from .candidates import Candidates, Counts
from .discovery import OwnTerms, SingleDiscovery
from .memory import Times, Visits, remembered_rows
from .returns import SingleReturns

_ITEMS_AT_ONCE = 1 << 15
_KEPT_BYTES = 1 << 27  # of the states of the users who asked last
_BYTES_FOR_AN_ITEM, _BYTES_FOR_AN_EVENT = 36, 72


@dataclass
class _User:
    """What holds until the user's next event. `terms` are those of a whole, small catalogue."""

    had: Visits
    terms: OwnTerms | None = None


def _user(items: bytes, opens: bool) -> _User:
    """A state is found by the events that it was made from, so it can never be out of date."""
    return _User(Visits(np.frombuffer(items, np.int64), opens=opens))


class HabitReader:
    """A trained model's weights, which make a ranker of each query.

    `timed` and `blend` are those of `HabitScorer`, and `memory` is the model's setting. `targets`
    is the number of items that can be recommended.
    """

    def __init__(
        self,
        heads: Heads,
        atlas: Atlas | None,
        *,
        targets: int,
        memory: int,
        timed: bool,
        blend: float,
    ) -> None:
        self.crowd, state, returns, discovery = heads
        self.atlas, self.memory, self.timed, self.blend = atlas, memory, timed, blend
        points = None if atlas is None else as_array(atlas.points).T.copy()
        self.counts, self.discovery = Counts(self.crowd, points), SingleDiscovery(discovery, atlas)
        self.returns = returns and SingleReturns(returns, self.crowd, points)
        self.linear = Linear.of(state.linear)
        self.kinds = None if state.kinds is None else GAIN * as_array(state.kinds)
        self.category = None if state.kinds is None else as_array(state.category)
        is_small = targets <= _ITEMS_AT_ONCE
        self.whole = Candidates(self.counts, slice(0, targets)) if is_small else None
        size = _BYTES_FOR_AN_ITEM * targets * is_small + _BYTES_FOR_AN_EVENT * memory + 4096
        self.users = lru_cache(_KEPT_BYTES // size)(_user)

    def __call__(self, query: SingleQuery) -> SingleRanker:
        return _Ranker(self, query)

    def state(self, context: Features, last_item: int) -> tuple[Features, Features]:
        plain = with_kind = self.linear(context)
        if self.kinds is not None and self.category is not None:
            with_kind = plain + self.kinds[self.category[last_item]]
        return np.maximum(plain, 0), np.maximum(with_kind, 0)

    def start(self, query: SingleQuery) -> Features | None:
        """[1, 3] where the request is made, if distances count."""
        if self.atlas is None or (origins := self.discovery.origins) is None:
            return None
        if query.position is None:
            return origins[query.item[-1:]]
        position = torch.tensor([query.position], dtype=torch.float64)
        return as_array(self.atlas.start(torch.tensor(query.item[-1:]), position))


class _Ranker(SingleRanker):
    def __init__(self, reader: HabitReader, query: SingleQuery) -> None:
        rows = remembered_rows(len(query.item), reader.memory)
        self.reader, self.history, self.here = reader, query.item, reader.start(query)
        self.user = reader.users(query.item[rows].tobytes(), len(query.item) <= reader.memory)
        self.times = times = Times(query, rows)
        had = self.user.had
        context = times.context(had, reader.counts.freshness(times.now), timed=reader.timed)
        (plain, self.state), self.own = reader.state(context, query.item[-1]), None
        if reader.returns and query.repeats:
            self.own = reader.returns.scores(had, times, self.here, context, plain)

    def scores(self, items: Ints | slice) -> Features:
        reader, user = self.reader, self.user
        if not isinstance(items, slice):
            return self._scores(Candidates(reader.counts, items))
        if reader.whole is not None and items == reader.whole.index:
            if user.terms is None:
                user.terms = reader.discovery.own_terms(user.had, reader.whole)
            return self._scores(reader.whole, user.terms)
        starts = range(items.start, items.stop, _ITEMS_AT_ONCE)
        blocks = (slice(start, min(start + _ITEMS_AT_ONCE, items.stop)) for start in starts)
        return np.concatenate([self._scores(Candidates(reader.counts, each)) for each in blocks])

    def _scores(self, items: Candidates, terms: OwnTerms | None = None) -> Features:
        discovery, had = self.reader.discovery, self.user.had
        terms = discovery.own_terms(had, items) if terms is None else terms
        scores = discovery.scores(self.history, self.times, self.here, self.state, items, terms)
        if self.own is not None:
            columns = items.columns(had.distinct)
            there = columns < len(items)
            scores[columns[there]] = self.own[there] + self.reader.blend * scores[columns[there]]
        return scores

    def shortlist(self) -> Ints:
        had, reader = self.user.had, self.reader
        own, weight = torch.tensor(had.distinct), torch.tensor(np.log1p(had.visits) + had.recent)
        here = None if self.here is None else torch.tensor(self.here)
        return as_array(shortlist(own, weight, here, reader.crowd, reader.atlas))
