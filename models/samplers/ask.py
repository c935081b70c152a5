"""DoP's predecessor (ASK 2023): nearby places, favouring those that a frozen model scores high."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

from ..core import Around, Need, SettingError, bounded
from ..data import Batch, Targets, Timeline, pairwise_km
from ..scoring import Scorer
from .base import DrawConfig, Epoch, Negatives, Sampler, top_negatives
from .dns import PoolConfig
from .uniform import take_uniform

_SAMPLE = 100  # the most places in range from which a target's quartiles are formed
_TOP_UP = -1e30  # the key of a place out of range: last of all, yet above an excluded one at −∞


@dataclass(frozen=True, kw_only=True)
class ASKConfig(PoolConfig):
    """Places within a radius of the positive, weighted by the quartile of their frozen score.

    Where too few are in range, uniformly drawn places from outside the radius make up the number.

    Attributes:
        weights: The weights of the four quartiles, from the lowest scores to the highest.
        prefer: `easy` reverses the weights, as a control.
    """

    name = "ask"
    guided = True
    training_defaults = {"warmup_epochs": 30}
    search_space = {**DrawConfig.search_space, "radius_km": Around(5)}

    pool: int = bounded(2000, 1, 32_768)
    radius_km: float = bounded(10.0, 0)
    weights: tuple[float, float, float, float] = (1.0, 1.05, 1.10, 1.15)
    prefer: Literal["hard", "easy"] = "hard"

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.weights) != 4 or not all(0 < weight < torch.inf for weight in self.weights):
            raise SettingError(f"weights must be four positive numbers, not {self.weights}.")

    def needs(self) -> set[Need]:
        return {"coordinates"}

    def build(self, train: Timeline) -> Sampler:
        return ASK(self, train)


class ASK(Sampler):
    guide: Callable[[Batch], Scorer]

    def __init__(self, config: ASKConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.config = config
        weights = config.weights if config.prefer == "hard" else config.weights[::-1]
        self.places = nn.Buffer(train.catalogue.points(), persistent=False)
        self.weights = nn.Buffer(torch.tensor(weights), persistent=False)

    def start_epoch(self, epoch: Epoch) -> None:
        super().start_epoch(epoch)
        assert epoch.guide is not None
        self.guide = epoch.guide

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        pool = self.draw_pools(1, self.config.pool)  # each target takes a separate sample of it
        allowed = ~self.excluded(targets, pool)
        near = pairwise_km(self.places[targets.item], self.places[pool]) <= self.config.radius_km
        columns = torch.arange(pool.shape[1], device=pool.device)
        where, filled, _ = take_uniform(columns, allowed & near, max(_SAMPLE, self.negatives))
        frozen = self.guide(targets.batch).pool(pool).gather(-1, where)
        order = frozen.masked_fill(filled == 0, torch.inf).argsort(stable=True)
        place = torch.arange(order.shape[-1], device=pool.device)
        quartile = (4 * place // filled.sum(-1, keepdim=True).clamp(min=1)).long().clamp_(max=3)
        # The largest weight / Exp(1) are a draw without replacement in proportion to the weights.
        race = self.weights[quartile] / torch.empty_like(filled).exponential_()
        outside, spare, _ = take_uniform(columns, allowed & ~near, self.negatives)
        keys = torch.cat([race + filled.log(), _TOP_UP + spare.log()], -1)
        chosen = torch.cat([where.gather(-1, order), outside], -1)
        return top_negatives(keys, pool[0, chosen], self.negatives)
