"""GeoSAN's sampler (KDD 2020): places near the positive, with importance weights."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import nn

from ..core import Around, Need, bounded, require_size
from ..data import Targets, Timeline
from ..scoring import Scorer
from .base import DrawConfig, Negatives, Sampler
from .uniform import take_uniform

_SPARE = 4  # draws for each negative, so that enough are nearly always left after exclusions


@dataclass(frozen=True, kw_only=True)
class NearestConfig(DrawConfig):
    """Drawn with replacement from the positive's neighbours, and weighted by softmax(s/T − ln q).

    Attributes:
        neighbours: How many of the nearest places are drawn from.
        proposal: The distribution q is `uniform`, or by `popularity`: ln(1 + training count).
        temperature: T, which divides the score s.
    """

    name = "nearest"
    search_space = {
        **DrawConfig.search_space,
        "neighbours": [100, 500, 2000],
        "temperature": Around(10),
    }

    neighbours: int = bounded(2000, 1)
    proposal: Literal["uniform", "popularity"] = "uniform"
    temperature: float = bounded(1.0, 1e-6)

    def needs(self) -> set[Need]:
        return {"coordinates"}

    def build(self, train: Timeline) -> Sampler:
        return Nearest(self, train)


class Nearest(Sampler):
    def __init__(self, config: NearestConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.temperature, items = config.temperature, train.catalogue.items
        drawable = train.drawable().numpy()
        count = min(config.neighbours + 1, len(drawable))
        require_size("nearest", items, count, "Lower sampler.neighbours.", tables=2)
        points = train.catalogue.points().numpy()
        nearest = drawable[KDTree(points[drawable]).query(points, count)[1]]
        neighbour = torch.tensor(np.reshape(nearest, (items, count)))
        proposal = torch.ones(items, dtype=torch.float64)
        if config.proposal == "popularity":
            proposal = torch.tensor(train.log.counts()).double().log1p().clamp(min=1e-9)
        cumulative = proposal[neighbour].cumsum_(1)
        cumulative.div_(cumulative[:, -1:].clone()).add_(torch.arange(items).unsqueeze(1))
        # Each place's nearest ones, itself included.
        self.neighbour = nn.Buffer(neighbour.int(), persistent=False)
        self.proposal = nn.Buffer(proposal.float(), persistent=False)
        # All places' distributions, end to end: that of place v runs from v to v + 1.
        self.cumulative = nn.Buffer(cumulative.flatten(), persistent=False)

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        chances = self.cumulative.new_empty(*targets.item.shape, _SPARE * self.negatives).uniform_()
        keys = targets.item.unsqueeze(-1) + chances
        cells = torch.searchsorted(self.cumulative, keys, right=True)
        drawn = self.neighbour.flatten()[cells.clamp_(max=len(self.cumulative) - 1)].long()
        items, filled, _ = take_uniform(drawn, ~self.excluded(targets, drawn), self.negatives)
        logits = scorer.candidates(items).float() / self.temperature - self.proposal[items].log()
        return Negatives(items, logits.masked_fill(filled == 0, -1e30).softmax(-1) * filled)
