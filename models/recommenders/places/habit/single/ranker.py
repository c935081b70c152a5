"""One distribution over one user's returns and first visits. It follows `HabitScorer`."""

import numpy as np
import torch

from .....data import Atlas, Features, Ints, SingleQuery
from .....scoring import SingleRanker
from ..layers import FastLinear
from ..scorer import Heads
from ..shortlist import shortlist
from .arrays import Linear, as_array
from .discovery import Candidates, SingleDiscovery
from .memory import Memory
from .returns import SingleReturns

_ITEMS_AT_ONCE = 1 << 15


class HabitReader:
    """A trained model's weights, which make a ranker of each query.

    `timed` and `blend` are those of `HabitScorer`, and `memory` is the model's setting.
    """

    def __init__(
        self, heads: Heads, atlas: Atlas | None, *, memory: int, timed: bool, blend: float
    ) -> None:
        self.crowd, state, returns, discovery = heads
        self.atlas, self.memory, self.timed, self.blend = atlas, memory, timed, blend
        points = None if atlas is None else as_array(atlas.points).T.copy()
        self.state = Linear.of(next(each for each in state.modules() if type(each) is FastLinear))
        self.returns = returns and SingleReturns(returns, self.crowd, points)
        self.discovery = SingleDiscovery(discovery, self.crowd, atlas, points)

    def __call__(self, query: SingleQuery) -> SingleRanker:
        return _Ranker(self, query)


class _Ranker(SingleRanker):
    def __init__(self, reader: HabitReader, query: SingleQuery) -> None:
        self.reader, self.memory = reader, Memory(query, reader.memory)
        self.here = _start(reader.atlas, query)
        freshness = reader.discovery.freshness(self.memory.now)
        context = self.memory.context(freshness, timed=reader.timed)
        self.state, self.own = np.maximum(reader.state(context), 0), None
        if reader.returns and query.repeats:
            self.own = reader.returns.scores(self.memory, self.here, context, self.state)

    def scores(self, items: Ints | slice) -> Features:
        if isinstance(items, slice):
            starts = range(items.start, items.stop, _ITEMS_AT_ONCE)
            blocks = (slice(start, min(start + _ITEMS_AT_ONCE, items.stop)) for start in starts)
            return np.concatenate([self._scores(Candidates(block)) for block in blocks])
        return self._scores(Candidates(items))

    def _scores(self, items: Candidates) -> Features:
        scores = self.reader.discovery.scores(self.memory, self.here, self.state, items)
        if self.own is not None:
            columns = items.columns(self.memory.distinct)
            there = columns < len(items)
            scores[columns[there]] = self.own[there] + self.reader.blend * scores[columns[there]]
        return scores

    def shortlist(self) -> Ints:
        memory, reader = self.memory, self.reader
        own, visits, recent = map(torch.from_numpy, (memory.distinct, memory.visits, memory.recent))
        here = None if self.here is None else torch.tensor(self.here)
        return as_array(shortlist(own, visits.log1p() + recent, here, reader.crowd, reader.atlas))


def _start(atlas: Atlas | None, query: SingleQuery) -> Features | None:
    """[1, 3] where the request is made, if distances count."""
    if atlas is None:
        return None
    if query.position is None:
        return as_array(atlas.origins)[query.item[-1:]]
    position = torch.tensor([query.position], dtype=torch.float64)
    return as_array(atlas.start(torch.from_numpy(query.item[-1:]), position))
