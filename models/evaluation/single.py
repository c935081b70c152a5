"""Top-k lists for one request at a time, from a model that can score one without a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from ..data import Clock, Floats, Ints, SingleQuery
from ..recommenders import Model, not_finite
from ..scoring import SingleReader
from .lists import Lists, narrowed, require_length, uses_shortlists


@dataclass(frozen=True)
class SingleLists:
    """Gives the lists of `best_items`, but for rounding, in a small part of the time."""

    model: Model
    read: SingleReader

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """None if the model has no such way. Its weights must not change afterwards."""
        read = model.single_reader() if model.popularity.is_cpu else None
        return None if read is None else cls(model, read)

    def best_items(
        self, queries: Sequence[SingleQuery], k: int, *, shortlist: bool = False
    ) -> Lists:
        require_length(k)
        items, scores = zip(*(self._best(query, k, shortlist) for query in queries), strict=True)
        lengths = [len(each) for each in items]
        return Lists(
            np.arange(len(queries)).repeat(lengths),
            np.concatenate([np.arange(1, length + 1) for length in lengths]),
            np.concatenate(items),
            np.concatenate(scores, dtype=np.float64),
        )

    def readable(self, query: SingleQuery) -> SingleQuery:
        """`query` with only the events of the domain that the model reads."""
        catalogue, clock = self.model.catalogue, query.clock
        if not catalogue.source_items:
            return query
        span = catalogue.span(self.model.reads)
        kept = (query.item >= span.start) & (query.item < span.stop)
        clock = clock and Clock(clock.time[kept], clock.hour[kept])
        return query._replace(item=query.item[kept], clock=clock)

    def _best(self, query: SingleQuery, k: int, shortlist: bool) -> tuple[Ints, Floats]:
        size, readable = self.model.catalogue.target_items, self.readable(query)
        left_out = query.item if query.new_only or not query.repeats else query.item[:0]
        ranker, among = self.read(readable) if len(readable.item) else None, None
        if ranker and shortlist and uses_shortlists(size):
            among = narrowed(ranker.shortlist(), query.candidates, left_out, size, k)
        if ranker is None:
            scores = self._without_history(query)[:size]
        else:
            scores = np.asarray(ranker.scores(slice(0, size) if among is None else among))
        if not np.isfinite(scores.sum()):
            raise not_finite()
        if among is None:
            scores[left_out[left_out < size]] = -np.inf
            if query.candidates is not None:
                scores[~query.candidates[:size]] = -np.inf
        best = _largest(scores, k)
        return best if among is None else among[best], scores[best]

    def _without_history(self, query: SingleQuery) -> Floats:
        popularity = self.model.popularity
        if query.position is None or (atlas := self.model.atlas()) is None:
            return popularity.double().numpy()
        position = torch.tensor([query.position], dtype=torch.float64)
        return atlas.nearby_popularity(popularity, position)[0].numpy()


def _largest(scores: Floats, k: int) -> Ints:
    """The first k of a stable descending sort, less those at −∞, without sorting all scores."""
    k = min(k, len(scores))
    cutoff = np.partition(scores, -k)[-k]
    above = np.flatnonzero(scores > cutoff)
    tied = np.flatnonzero(scores == cutoff)[: k - len(above)] if cutoff > -np.inf else above[:0]
    return np.append(above[(-scores[above]).argsort(kind="stable")], tied)
