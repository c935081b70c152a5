"""The DoP paper's two probes: the hardest and the easiest negatives of the whole catalogue."""

from dataclasses import dataclass

import torch

from ..data import Targets, Timeline
from ..scoring import Scorer
from .base import DrawConfig, Negatives, Sampler, best, top_negatives

_BLOCK = 1024


@dataclass(frozen=True, kw_only=True)
class HardestConfig(DrawConfig):
    """The highest-scoring items of the whole catalogue."""

    name = "hardest"

    def build(self, train: Timeline) -> Sampler:
        return Extremes(self, train, sign=1)


@dataclass(frozen=True, kw_only=True)
class EasiestConfig(DrawConfig):
    """The lowest-scoring items of the whole catalogue."""

    name = "easiest"

    def build(self, train: Timeline) -> Sampler:
        return Extremes(self, train, sign=-1)


class Extremes(Sampler):
    def __init__(self, config: DrawConfig, train: Timeline, sign: int) -> None:
        super().__init__(config, train)
        self.sign = sign

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        finalists = []
        for pool in self.shuffled.unsqueeze(0).split(_BLOCK, 1):
            keys = self.eligible_scores(self.sign * scorer.pool(pool), targets, pool)
            finalists.append(best(keys, pool, self.negatives))
        keys, items = (torch.cat(column, -1) for column in zip(*finalists, strict=True))
        return top_negatives(keys, items, self.negatives)
