"""The two baselines that only count."""

from dataclasses import dataclass

from torch import Tensor

from ...data import Batch, Catalogue, Visited
from ...scoring import FunctionRanker, Ranker
from ..base import Model, ModelConfig


def visited_up_to(batch: Batch, slots: Tensor) -> Visited:
    """The items in the whole history up to each of the batch's events `slots`, inclusive."""
    return batch.timeline.visits.before(*batch.histories(slots))


@dataclass(frozen=True, kw_only=True)
class PopularConfig(ModelConfig):
    """Ranks by training count."""

    name = "popular"
    baseline = True

    def build(self, catalogue: Catalogue) -> Model:
        return Popular(catalogue)


class Popular(Model):
    def encode(self, batch: Batch) -> Ranker:
        scores = self.popularity.double()
        return FunctionRanker(lambda slots: scores.repeat(len(slots), 1))


@dataclass(frozen=True, kw_only=True)
class MostVisitedConfig(ModelConfig):
    """Ranks by the user's own count over all earlier events, ties by training count."""

    name = "most-visited"
    baseline = True

    def build(self, catalogue: Catalogue) -> Model:
        return MostVisited(catalogue)


class MostVisited(Model):
    def encode(self, batch: Batch) -> Ranker:
        tie_break = self.popularity.double() / (self.popularity.max() + 1)  # below 1

        def counts(slots: Tensor) -> Tensor:
            scores, visited = tie_break.repeat(len(slots), 1), visited_up_to(batch, slots)
            scores[visited.query, visited.item] += visited.times
            return scores

        return FunctionRanker(counts)
