"""The two baselines that only count."""

from dataclasses import dataclass

from torch import Tensor

from ...data import Batch, Catalogue, Visited
from ...scoring import Ranker
from ..base import Model, ModelConfig


def visited_up_to(batch: Batch, slots: Tensor) -> Visited:
    """Everything that each slot has seen, back past its window to the start of the history."""
    sequence = batch.sequence[slots // batch.rows.shape[1]]
    return batch.timeline.visits.before(sequence, batch.rows.flatten()[slots] + 1)


@dataclass(frozen=True, kw_only=True)
class PopularConfig(ModelConfig):
    """Ranks by training count."""

    name = "popular"
    baseline = True

    def build(self, catalogue: Catalogue) -> Model:
        return Popular(catalogue)


class Popular(Model):
    def encode(self, batch: Batch) -> Ranker:
        return _SameForAll(self.popularity.double())


@dataclass(frozen=True)
class _SameForAll(Ranker):
    scores: Tensor

    def catalogue(self, slots: Tensor) -> Tensor:
        return self.scores.repeat(len(slots), 1)


@dataclass(frozen=True, kw_only=True)
class MostVisitedConfig(ModelConfig):
    """Ranks by the user's own count over all earlier events, ties by training count."""

    name = "most-visited"
    baseline = True

    def build(self, catalogue: Catalogue) -> Model:
        return MostVisited(catalogue)


class MostVisited(Model):
    def encode(self, batch: Batch) -> Ranker:
        return _OwnCounts(batch, self.popularity.double() / (self.popularity.max() + 1))


@dataclass(frozen=True)
class _OwnCounts(Ranker):
    batch: Batch
    tie_break: Tensor  # [V], below 1

    def catalogue(self, slots: Tensor) -> Tensor:
        scores = self.tie_break.repeat(len(slots), 1)
        visited = visited_up_to(self.batch, slots)
        scores[visited.query, visited.item] += visited.times
        return scores
