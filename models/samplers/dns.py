"""Dynamic negative sampling (Zhang, Chen, Wang and Yu, SIGIR 2013)."""

from dataclasses import dataclass
from typing import ClassVar

import torch

from ..core import SearchSpace, SettingError, bounded
from ..data import Targets, Timeline
from ..scoring import Scorer
from .base import DrawConfig, Negatives, Sampler


@dataclass(frozen=True, kw_only=True)
class PoolConfig(DrawConfig):
    """The settings of a sampler that chooses among a uniform pool.

    Attributes:
        pool: The pool's size. A step draws a few pools, and a window's targets take them in turn.
    """

    search_space: ClassVar[SearchSpace] = {
        **DrawConfig.search_space,
        "pool": [50, 100, 200, 500, 1000],
    }

    pool: int = bounded(500, 1, 32_768)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.negatives > self.pool:
            raise SettingError(f"negatives ({self.negatives}) cannot exceed pool ({self.pool}).")


@dataclass(frozen=True, kw_only=True)
class DNSConfig(PoolConfig):
    """The highest-scoring items of a uniform pool."""

    name = "dns"
    pairwise_defaults = {"negatives": 1, "pool": 100}

    def build(self, train: Timeline) -> Sampler:
        return DNS(self, train)


class DNS(Sampler):
    def __init__(self, config: PoolConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.config = config

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        scores, items = self.best_of_pools(scorer, targets, self.config.pool, self.negatives)
        return Negatives(items, (scores > -torch.inf).float())
