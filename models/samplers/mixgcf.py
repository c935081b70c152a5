"""MixGCF (KDD 2021), for a model with a single hop."""

from dataclasses import dataclass

import torch

from ..core import bounded
from ..data import Targets, Timeline
from ..scoring import Scorer
from .base import Negatives, Sampler
from .dns import DNS, PoolConfig


@dataclass(frozen=True, kw_only=True)
class MixGCFConfig(PoolConfig):
    """Synthetic negatives: a pool's highest-scoring items, with the positive mixed in.

    Each target draws one a from U(0, 1), and a negative's logit is a·s⁺ + (1 − a)·s⁻. For a dot
    product that equals mixing the vectors, and it leaves the pool's order as it was.
    """

    name = "mixgcf"

    pool: int = bounded(32, 1, 32_768)

    def build(self, train: Timeline) -> Sampler:
        return MixGCF(self, train)


class MixGCF(DNS):
    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        hardest = super().draw(scorer, targets)
        return hardest._replace(mix=torch.rand_like(hardest.weight[..., :1]))
