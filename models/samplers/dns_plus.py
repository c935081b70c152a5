"""DNS+, from "On the Theories Behind Hard Negative Sampling for Recommendation" (WWW 2023)."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ..core import bounded
from ..data import Targets, Timeline
from ..scoring import Scorer
from .base import Negatives, Sampler, best, gumbel, top_negatives
from .dns import PoolConfig


@dataclass(frozen=True, kw_only=True)
class DNSPlusConfig(PoolConfig):
    """Drawn from among a pool's highest scores, which is gentler than taking the very highest.

    The paper weights the whole pool. Drawing by those weights keeps the number of negatives.

    Attributes:
        choose: Draw uniformly from the `top`, as the paper's DNS(M, N), or by a `softmax`.
        spread: The size of that top, as a multiple of `negatives`.
        rho: The softmax's temperature is √(Var ℓ / 2ρ), over the pool's BPR losses ℓ.
    """

    name = "dns-plus"
    search_space = {**PoolConfig.search_space, "spread": [1, 2]}

    pool: int = bounded(200, 1, 32_768)
    choose: Literal["top", "softmax"] = "top"
    spread: int = bounded(2, 1)
    rho: float = bounded(1.0, 1e-6)

    def build(self, train: Timeline) -> Sampler:
        return DNSPlus(self, train)


class DNSPlus(Sampler):
    def __init__(self, config: DNSPlusConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.config = config

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        items, scores = self.scored_pools(scorer, targets, self.config.pool)
        if self.config.choose == "top":
            scores, items = best(scores, items, self.config.spread * self.negatives)
            keys = scores.masked_fill(scores > -torch.inf, 0)
        else:
            positive = scorer.candidates(targets.item.unsqueeze(-1))
            keys = softmax_logits(scores - positive, self.config.rho)
        return top_negatives(keys + gumbel(keys), items, self.negatives)


def softmax_logits(margins: Tensor, rho: float) -> Tensor:
    """ℓ / T, from the pool's scores less the positive's. Excluded items' `margins` are −∞."""
    real, losses = margins > -torch.inf, F.softplus(margins)
    count = real.sum(-1, keepdim=True).clamp(min=1)
    centred = (losses - losses.sum(-1, keepdim=True) / count) * real
    temperature = (centred.square().sum(-1, keepdim=True) / count / (2 * rho)).sqrt()
    return (centred / temperature.clamp(min=1e-12)).masked_fill_(~real, -torch.inf)
