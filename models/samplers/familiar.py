"""Importance sampling of the full softmax, which favours the items that matter most to a user."""

from dataclasses import dataclass

import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from ..core import Need, bounded
from ..data import Targets, Timeline
from ..scoring import Scorer
from .base import DrawConfig, Exclusion, Negatives, Sampler

_BESIDE = 16  # a nearby place is at most this many stops from a visited one, on the tour


@dataclass(frozen=True, kw_only=True)
class FamiliarConfig(DrawConfig):
    """The user's own items, places near them, and uniform ones, shared by a window's targets.

    Each is weighted by how many items it stands for. So the sampled softmax's normaliser is an
    unbiased estimate of the full one's, at a cost that does not grow with the catalogue.

    Attributes:
        negatives: How many items are drawn uniformly.
        visited: How many are drawn from the user's training items, at most.
        nearby: How many are drawn from near the window's places, where there are coordinates.
    """

    name = "familiar"
    aliases = {"own": "visited"}
    any_domain = True
    default_loss = "softmax"
    pairwise_defaults = {"negatives": 512}

    negatives: int = bounded(128, 1, 8192)
    exclude: Exclusion = "none"
    visited: int = bounded(128, 0, 8192)
    nearby: int = bounded(64, 0, 1024)

    def uses_positions(self, offered: set[Need]) -> bool:
        return self.nearby > 0

    def build(self, train: Timeline) -> Sampler:
        return Familiar(self, train)


class Familiar(Sampler):
    def __init__(self, config: FamiliarConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.visited = min(config.visited, train.visits.most)
        self.nearby = config.nearby * bool(train.catalogue.facets.places)
        if self.nearby:
            items = torch.arange(train.catalogue.items)
            on_tour = items if train.warm is None else train.drawable()
            tour = on_tour[KDTree(train.catalogue.points()[on_tour].numpy(), leafsize=4).indices]
            stop = torch.zeros_like(items).index_copy_(0, tour, items[: len(tour)])
            # The places in an order that keeps near ones together.
            self.tour = nn.Buffer(tour, persistent=False)
            self.stop = nn.Buffer(stop, persistent=False)  # each item's index on the tour

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        sequence = targets.batch.sequence
        uniform = self.draw_pools(len(sequence), self.negatives)
        items, weight = uniform, torch.full_like(uniform, len(self.shuffled)) / uniform.shape[1]
        if self.nearby:
            near = self._near(targets.batch.item)
            again = (uniform.unsqueeze(2) == near.unsqueeze(1)).any(2)
            distinct = near.diff(prepend=torch.full_like(near[:, :1], -1)) != 0
            items, weight = torch.cat([items, near], 1), torch.cat([weight * ~again, distinct], 1)
        if self.visited:
            visited, share = self.visits.sample(sequence, self.visited)
            # Padding becomes a uniform item, since a visited one may cost more to score.
            visited = visited.where(share > 0, uniform[:, :1])
            unseen = self.visits.first_row(sequence.unsqueeze(1), items) == self.visits.events
            items, weight = torch.cat([items, visited], 1), torch.cat([weight * unseen, share], 1)
        weight = weight * (items >= self.among.start) * (items < self.among.stop)
        items = items.unsqueeze(1)
        return Negatives(items, weight.unsqueeze(1) * ~self.excluded(targets, items))

    def _near(self, items: Tensor) -> Tensor:
        """For each window's `items`, the sorted neighbours on the tour of a sample of them."""
        shape, device = (len(items), self.nearby), items.device
        anchors = items.gather(1, torch.randint(items.shape[1], shape, device=device))
        stops = self.stop[anchors] + torch.randint(-_BESIDE, _BESIDE + 1, shape, device=device)
        return self.tour[stops % len(self.tour)].sort().values
