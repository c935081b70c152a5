"""Adaptive oversampling (Rendle and Freudenthaler, WSDM 2014), with exact ranks in a pool."""

from dataclasses import dataclass

import torch

from ..core import Around, bounded
from ..data import Targets, Timeline
from ..scoring import Scorer, per_slot
from .base import Negatives, Sampler, gumbel, top_negatives
from .dns import PoolConfig


@dataclass(frozen=True, kw_only=True)
class AOBPRConfig(PoolConfig):
    """Item j is drawn with a probability ∝ exp(−rank of j / `scale`).

    Attributes:
        scale: The paper's λ, in ranks of the whole catalogue. A pool's ranks are scaled up.
    """

    name = "aobpr"
    search_space = {**PoolConfig.search_space, "scale": Around(10)}

    pool: int = bounded(200, 1, 32_768)
    scale: float = bounded(500.0, 1e-6)

    def build(self, train: Timeline) -> Sampler:
        return AOBPR(self, train)


class AOBPR(Sampler):
    def __init__(self, config: AOBPRConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.config = config

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        pools, scores = self.scored_pools(scorer, targets, self.config.pool)
        scores, order = scores.sort(descending=True, stable=True)
        size = pools.shape[-1]
        rank = torch.arange(size, device=pools.device) * (len(self.shuffled) / size)
        keys = (gumbel(scores) - rank / self.config.scale).masked_fill_(scores.isinf(), -torch.inf)
        items = per_slot(pools, scores.shape[1]).expand_as(order).gather(-1, order)
        return top_negatives(keys, items, self.negatives)
