"""GNNO: "Neighborhood-based Hard Negative Mining for Sequential Recommendation" (2023)."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_array, triu
from torch import Tensor, nn

from ..core import Around, SettingError, Span, bounded
from ..data import Floats, Ints, Log, Targets, Timeline
from ..scoring import Scorer
from .base import DrawConfig, Epoch, Negatives
from .uniform import Uniform, ample, take_uniform, topped_up

MAX_PAIRS = 1 << 27
_TRIES = 8


@dataclass(frozen=True, kw_only=True)
class GNNOConfig(DrawConfig):
    """Uniform items, and some that share neighbours with the positive in the transition graph.

    With J the Jaccard overlap of two items' neighbours, hard negatives are drawn ∝ exp(J) among the
    items with J ≤ λ, and λ = min(`ceiling`, `growth_rate` × epochs since `start`).

    Attributes:
        hard: How many of the negatives are hard ones, at most.
        reach: Items are neighbours if they are within this many steps in a training history.
    """

    name = "gnno"
    aliases = {"pace": "growth_rate"}
    search_space = {"growth_rate": Around(5), "ceiling": Span(0.3, 0.9)}

    hard: int = bounded(3, 1)
    reach: int = bounded(3, 1, 100)
    start: int = bounded(5, 0)
    growth_rate: float = bounded(0.01, 0, 1)
    ceiling: float = bounded(0.7, 0, 1)

    def build(self, train: Timeline) -> Uniform:
        return GNNO(self, train)


class GNNO(Uniform):
    def __init__(self, config: GNNOConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.config, self.items = config, train.catalogue.items
        pairs, overlap = overlaps(train.log.only("target"), config.reach)
        # A last key, past all others, lets every search find an entry.
        self.pairs = nn.Buffer(torch.tensor(np.append(pairs, self.items**2)), persistent=False)
        self.overlap = nn.Buffer(torch.tensor(np.append(overlap, 0)).float(), persistent=False)
        self.limit = nn.Buffer(torch.tensor(-1.0))  # λ, or −1 before the start

    def start_epoch(self, epoch: Epoch) -> None:
        super().start_epoch(epoch)
        since = epoch.number - self.config.start
        limit = min(self.config.growth_rate * since, self.config.ceiling)
        self.limit.fill_(limit if since > 0 else -1)

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        uniform, count = super().draw(scorer, targets), min(self.config.hard, self.negatives)
        pool = self.draw_pools(len(targets.item), ample(targets, _TRIES * count)).unsqueeze(1)
        tried, real, _ = take_uniform(pool, ~self.excluded(targets, pool), _TRIES * count)
        overlap = self._overlap(targets.item.unsqueeze(-1), tried)
        # Uniform tries that are accepted with a chance ∝ exp(J) are draws ∝ exp(J).
        accepted = torch.rand_like(overlap) < (overlap - self.limit).exp()
        hard = take_uniform(tried, accepted & (overlap <= self.limit) & (real > 0), count)
        return topped_up(hard, uniform)

    def _overlap(self, one: Tensor, other: Tensor) -> Tensor:
        keys = one.minimum(other) * self.items + one.maximum(other)
        place = torch.searchsorted(self.pairs, keys)
        return self.overlap[place] * (self.pairs[place] == keys)


def overlaps(log: Log, reach: int) -> tuple[Ints, Floats]:
    """The sorted keys i·items + j, i < j, of items that share a neighbour, and their overlap."""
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
