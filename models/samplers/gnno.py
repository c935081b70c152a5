"""GNNO: "Neighborhood-based Hard Negative Mining for Sequential Recommendation" (2023)."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_array, triu
from torch import Tensor

from ..core import SettingError, bounded
from ..data import Floats, Ints, Log, Targets, Timeline
from ..scoring import Scorer
from .base import DrawConfig, Epoch, Negatives
from .uniform import Uniform, ample, take_uniform, topped_up

MAX_PAIRS = 1 << 27
_TRIES = 8


@dataclass(frozen=True, kw_only=True)
class GNNOConfig(DrawConfig):
    """Uniform items, and some that share neighbours with the positive in the transition graph.

    With J the Jaccard overlap of two items' neighbours, those are drawn ∝ exp(J) among the items
    with J ≤ λ, and λ = min(`ceiling`, `growth_rate` × epochs since `start`).

    Attributes:
        hard: How many of the negatives are drawn so, at most.
        reach: Items are neighbours if they are within this many steps in a training history.
    """

    name = "gnno"
    aliases = {"pace": "growth_rate"}

    hard: int = bounded(3, 1)
    reach: int = bounded(3, 1, 100)
    start: int = bounded(5, 0)
    growth_rate: float = bounded(0.01, 0, 1)
    ceiling: float = bounded(0.7, 0, 1)

    def build(self, train: Timeline) -> Uniform:
        return GNNO(self, train)


class GNNO(Uniform):
    pairs: Tensor  # sorted i·V + j for i < j, and one past them all
    overlap: Tensor
    limit: Tensor  # λ, or −1 before the start

    def __init__(self, config: GNNOConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.config, self.items = config, train.catalogue.items
        pairs, overlap = overlaps(train.log.only("target"), config.reach)
        ending = np.append(pairs, self.items**2), np.append(overlap, 0).astype(np.float32)
        for name, values in zip(("pairs", "overlap"), ending, strict=True):
            self.register_buffer(name, torch.tensor(values), persistent=False)
        self.register_buffer("limit", torch.tensor(-1.0))

    def start_epoch(self, epoch: Epoch) -> None:
        super().start_epoch(epoch)
        since = len(epoch.losses) + 1 - self.config.start
        self.limit.fill_(
            min(self.config.growth_rate * since, self.config.ceiling) if since > 0 else -1
        )

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        uniform, count = super().draw(scorer, targets), min(self.config.hard, self.negatives)
        pool = self.draw_pools(len(targets.item), ample(targets, _TRIES * count)).unsqueeze(1)
        tried, real, _ = take_uniform(pool, ~self.excluded(targets, pool), _TRIES * count)
        overlap = self._overlap(targets.item.unsqueeze(-1), tried)
        # Uniform tries that are accepted with a chance ∝ exp(J) are draws ∝ exp(J).
        lucky = torch.rand_like(overlap) < (overlap - self.limit).exp()
        hard = take_uniform(tried, lucky & (overlap <= self.limit) & (real > 0), count)
        return topped_up(hard, uniform)

    def _overlap(self, one: Tensor, other: Tensor) -> Tensor:
        keys = one.minimum(other) * self.items + one.maximum(other)
        place = torch.searchsorted(self.pairs, keys)
        return self.overlap[place] * (self.pairs[place] == keys)


def overlaps(log: Log, reach: int) -> tuple[Ints, Floats]:
    """The sorted pairs i·V + j, i < j, of items that share a neighbour, and their overlap."""
    items, sequence = log.catalogue.items, log.sequence
    steps = ((np.flatnonzero(sequence[s:] == sequence[:-s]), s) for s in range(1, reach + 1))
    one, other = np.hstack([log.item[np.stack([rows, rows + step])] for rows, step in steps])
    links = coo_array((one != other, (one, other)), shape=(items, items)).tocsr()
    graph = ((links + links.T) > 0).astype(np.int32)
    degree = graph.sum(1).astype(np.int64)
    if (most := min(int((degree**2).sum()), items**2)) > MAX_PAIRS:
        raise SettingError(
            f"gnno would keep the overlap of up to {most:,} pairs of items, past its limit of "
            f"{MAX_PAIRS:,}. Lower sampler.reach, or use dns."
        )
    shared = triu(graph @ graph, 1, format="csr").sorted_indices().tocoo()
    union = degree[shared.row] + degree[shared.col] - shared.data
    return shared.row.astype(np.int64) * items + shared.col, shared.data / union
