"""Negatives in proportion to a power of their popularity."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..core import Span, bounded
from ..data import Targets, Timeline
from ..scoring import Scorer
from .base import DrawConfig, Negatives, Sampler
from .uniform import ample, take_uniform


@dataclass(frozen=True, kw_only=True)
class PopularityConfig(DrawConfig):
    """Drawn with replacement, P(j) ∝ (training count of j)^power."""

    name = "popularity"
    knows_chances = True
    search_space = {**DrawConfig.search_space, "power": Span(0.25, 1)}

    power: float = bounded(0.75, 0, 10)

    def build(self, train: Timeline) -> Sampler:
        return Popularity(self, train)


class Popularity(Sampler):
    def __init__(self, config: PopularityConfig, train: Timeline) -> None:
        super().__init__(config, train)
        counts = torch.tensor(train.log.counts()).double()
        cumulative = (counts[train.drawable()] ** config.power).cumsum(0)
        logs = config.power * counts.clamp(min=1).log()  # an item without events is never drawn
        self.log_weights = nn.Buffer(logs.float(), persistent=False)
        self.cumulative = nn.Buffer(cumulative / cumulative[-1], persistent=False)
        # The item of each entry of `cumulative`.
        self.item = nn.Buffer(train.drawable(), persistent=False)

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        shape = (len(targets.item), 1, ample(targets, self.negatives))
        chances = self.cumulative.new_empty(shape).uniform_()
        pool = self.item[torch.searchsorted(self.cumulative, chances, right=True)]
        return take_uniform(pool, ~self.excluded(targets, pool), self.negatives)

    def log_chances(self, items: Tensor) -> Tensor:
        return self.log_weights[items]
