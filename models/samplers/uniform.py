"""Uniform negatives."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..scoring import Scorer
from ..timeline import Targets, Timeline
from .base import DrawConfig, Negatives, Sampler


@dataclass(frozen=True, kw_only=True)
class UniformConfig(DrawConfig):
    """Distinct items, drawn uniformly from those that are not excluded."""

    name = "uniform"

    def build(self, train: Timeline) -> Sampler:
        return Uniform(self, train)


class Uniform(Sampler):
    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        # Enough that a window's slots mostly differ, and that exclusions leave n to choose.
        slots = min(targets.item.shape[1], 100)
        pool = self.draw_pool(targets, max(slots * 5, self.negatives * 8)).unsqueeze(1)
        return take_uniform(pool, ~self.excluded(targets, pool), self.negatives)


def take_uniform(pool: Tensor, allowed: Tensor, count: int) -> Negatives:
    """`count` distinct items of `pool` [B, 1, M] for each slot, from those `allowed` [B, L, M].

    The pool is in random order, so a run of allowed items from a random start is a uniform draw.
    """
    running = allowed.cumsum(-1, dtype=torch.int32)
    available = running[..., -1:]
    steps = torch.arange(count, device=pool.device, dtype=torch.int32)
    start = torch.randint(2**30, available.shape, device=pool.device, dtype=torch.int32)
    where = torch.searchsorted(running, (start + steps) % available.clamp(min=1) + 1)
    items = pool.expand_as(allowed).gather(-1, where.clamp_(max=pool.shape[-1] - 1))
    return Negatives(items, (steps < available).float())
