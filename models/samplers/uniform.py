"""Uniform negatives, and uniform draws from a pool for other samplers."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..data import Targets, Timeline
from ..scoring import Scorer
from .base import DrawConfig, Negatives, Sampler, top_negatives


@dataclass(frozen=True, kw_only=True)
class UniformConfig(DrawConfig):
    """Distinct items, drawn uniformly from those that are not excluded."""

    name = "uniform"
    any_domain = True
    knows_chances = True

    def build(self, train: Timeline) -> Sampler:
        return Uniform(self, train)


class Uniform(Sampler):
    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        pool = self.draw_pools(len(targets.item), ample(targets, self.negatives)).unsqueeze(1)
        return take_uniform(pool, ~self.excluded(targets, pool), self.negatives)

    def log_chances(self, items: Tensor) -> Tensor:
        return torch.zeros_like(items, dtype=torch.float32)


def ample(targets: Targets, count: int) -> int:
    """A pool size at which a window's targets mostly differ, and exclusions leave `count` items."""
    return max(min(targets.item.shape[1], 100) * 5, count * 8)


def take_uniform(pool: Tensor, allowed: Tensor, count: int) -> Negatives:
    """`count` distinct items of `pool` [..., M] for each target, of those `allowed` [..., M].

    The pool is in random order, so a run of allowed items from a random start is a uniform draw.
    """
    running = allowed.cumsum(-1, dtype=torch.int32)
    available = running[..., -1:]
    steps = torch.arange(count, device=pool.device, dtype=torch.int32)
    start = torch.randint(2**30, available.shape, device=pool.device, dtype=torch.int32)
    where = torch.searchsorted(running, (start + steps) % available.clamp(min=1) + 1)
    items = pool.expand_as(allowed).gather(-1, where.clamp_(max=pool.shape[-1] - 1))
    return Negatives(items, (steps < available).float())


def topped_up(chosen: Negatives, spares: Negatives) -> Negatives:
    """The `chosen` negatives, filled up with distinct `spares` to as many as there are spares."""
    real = chosen.weight > 0
    same = (spares.items.unsqueeze(-1) == chosen.items.unsqueeze(-2)) & real.unsqueeze(-2)
    keys = torch.cat([2.0 * real, spares.weight * ~same.any(-1)], -1).log()
    return top_negatives(keys, torch.cat([chosen.items, spares.items], -1), spares.items.shape[-1])
