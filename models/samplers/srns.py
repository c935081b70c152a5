"""SRNS: "Simplify and Robustify Negative Sampling for Implicit Collaborative Filtering" (2020).

Shapes: B windows, each of L slots (a slot holds one event), S users, V items, D the width of a
vector.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..core import Around, bounded
from ..data import Targets, Timeline
from ..scoring import DotScorer, Scorer
from .base import DrawConfig, Epoch, Negatives, gumbel, top_negatives
from .memory import EMPTY, empty_memory, remember
from .uniform import Uniform, topped_up

_SNAPSHOTS = 5


@dataclass(frozen=True, kw_only=True)
class SRNSConfig(DrawConfig):
    """From a memory of hard items for each user, those whose score has also been unsteady.

    With P = σ(s⁻ − s⁺), the largest P + `alpha`·min(1, epoch / `ramp`)·std P are taken. The
    deviation is over the last five epochs, for the user's last training query.

    Attributes:
        memory: How many items each user's memory holds (S₁), or `negatives` if that is more.
        fresh: How many uniform items compete for a place in the memory at each step (S₂).
        temperature: The memory is redrawn in proportion to exp(score / temperature).
    """

    name = "srns"
    reads_vectors = True
    search_space = {"fresh": [32, 64, 128], "alpha": Around(5), "temperature": Around(5)}

    memory: int = bounded(8, 1, 4096)
    fresh: int = bounded(64, 1, 32_768)
    temperature: float = bounded(10.0, 1e-6)
    alpha: float = bounded(5.0, 0)
    ramp: int = bounded(50, 1)

    def build(self, train: Timeline) -> Uniform:
        return SRNS(self, train)


class SRNS(Uniform):
    def __init__(self, config: SRNSConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.config, self.sizes = config, (len(train.user), train.catalogue.items)
        size = max(config.memory, config.negatives)
        self.held = nn.Buffer(empty_memory("srns", train, size))  # [S + 1, S₁]
        self.shares = nn.Buffer(torch.zeros(_SNAPSHOTS))  # equal among the snapshots taken so far
        self.strength = nn.Buffer(torch.tensor(0.0))

    def allocate(self, width: int) -> None:
        self.queries, self.tables = (
            nn.Buffer(torch.zeros(_SNAPSHOTS, rows, width)) for rows in self.sizes
        )

    def start_epoch(self, epoch: Epoch) -> None:
        super().start_epoch(epoch)
        self.strength.fill_(self.config.alpha * min(epoch.number / self.config.ramp, 1))
        if ended := len(epoch.losses):
            assert epoch.latest_vectors is not None
            oldest, taken = (ended - 1) % _SNAPSHOTS, min(ended, _SNAPSHOTS)
            self.queries[oldest], self.tables[oldest] = epoch.latest_vectors()
            self.shares[:taken] = 1 / taken
        else:
            first = self.draw_pools(*self.held.shape)
            self.held.fill_(EMPTY)[:, : first.shape[1]] = first

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        vectors, held = scorer.vectors(), self.held[targets.batch.sequence].long()
        items = held.clamp(min=0).unsqueeze(1)
        positive = vectors.candidates(targets.item.unsqueeze(-1))
        hardness = (vectors.query @ vectors.table[items[:, 0]].mT - positive).float().sigmoid()
        keys = hardness + self.strength * self._deviation(targets, items)
        excluded = self.excluded(targets, items) | (held == EMPTY).unsqueeze(1)
        chosen = top_negatives(keys.masked_fill_(excluded, -torch.inf), items, self.negatives)
        if self.training:
            self._redraw(vectors, targets, held)
        return topped_up(chosen, super().draw(scorer, targets))

    def _deviation(self, targets: Targets, items: Tensor) -> Tensor:
        """[B, L, S₁] the population deviation of P over the snapshots."""
        queries = self.queries[:, targets.batch.sequence].unsqueeze(2)
        negative = (self.tables[:, items[:, 0]] * queries).sum(-1).unsqueeze(2)
        positive = (self.tables[:, targets.item] * queries).sum(-1).unsqueeze(3)
        chances, shares = (negative - positive).sigmoid(), self.shares.view(-1, 1, 1, 1)
        return ((chances - (chances * shares).sum(0)).square() * shares).sum(0).sqrt()

    def _redraw(self, vectors: DotScorer, targets: Targets, held: Tensor) -> None:
        items = torch.cat([held, self.draw_pools(len(held), self.config.fresh)], 1)
        keys = vectors.overall(items.clamp(min=0), targets.mask) / self.config.temperature
        remember(self.held, targets, items, keys + gumbel(keys))
