"""Importance sampling of the full softmax, which favours the items that matter most to a user."""

from dataclasses import dataclass
from math import log1p

import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from ..core import Need, bounded
from ..data import Targets, Timeline
from ..scoring import Scorer
from .base import DrawConfig, Exclusion, Negatives, Sampler

_BESIDE = 16  # a nearby place is at most this many stops from a visited one, on the tour
_ANCHORS, _ANCHOR_STEP = 16, 3  # with `log_q`, draws are around every third of the latest places
_SOFTENING = 8  # and a place that is d stops from one has a chance in proportion to 1 / (d + this)


@dataclass(frozen=True, kw_only=True)
class FamiliarConfig(DrawConfig):
    """The user's own items, places near them, and uniform ones, shared by a window's targets.

    Each is weighted by how many items it stands for. So the sampled softmax's normaliser is an
    unbiased estimate of the full one's, at a cost that does not grow with the catalogue.

    Attributes:
        negatives: How many items are drawn uniformly.
        visited: How many are drawn from the user's training items, at most.
        nearby: How many are drawn from near the window's places, where there are coordinates.
        log_q: Whether the positive is weighted too, by its own chance of being drawn: the logQ
            correction. Without it, a model whose scores peak on a few items overrates them, since
            a sample usually misses their rivals. With it, `visited` draws nothing, and `nearby`
            draws around the places before the window, so that every chance is known.
    """

    name = "familiar"
    aliases = {"own": "visited"}
    any_domain = True
    default_loss = "softmax"
    pairwise_defaults = {"negatives": 512}
    search_space = {"negatives": [64, 128, 256, 512]}

    negatives: int = bounded(128, 1, 8192)
    exclude: Exclusion = "none"
    visited: int = bounded(128, 0, 8192)
    nearby: int = bounded(64, 0, 1024)
    log_q: bool = False

    def uses_positions(self, offered: set[Need]) -> bool:
        return self.nearby > 0

    def build(self, train: Timeline) -> Sampler:
        return (WithKnownChances if self.log_q else Familiar)(self, train)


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


class WithKnownChances(Familiar):
    """Each distinct item that is drawn, and the positive, weighs 1 / its chance of being drawn."""

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        items = self.draw_pools(len(targets.item), self.negatives)
        if self.nearby:
            items = torch.cat([items, self._around(self._anchors(targets))], 1).sort().values
        distinct = items.diff(prepend=torch.full_like(items[:, :1], -1)) != 0
        competes = distinct & (items >= self.among.start) & (items < self.among.stop)
        weight, items = competes / self._chances(targets, items), items.unsqueeze(1)
        return Negatives(items, weight.unsqueeze(1) * ~self.excluded(targets, items))

    def positive_weight(self, targets: Targets) -> Tensor:
        return 1 / self._chances(targets, targets.item)

    def _anchors(self, targets: Targets) -> Tensor:
        """[B, A] the stops of some places up to each window's first, which no target has chosen."""
        batch = targets.batch
        back = torch.arange(_ANCHORS, device=batch.rows.device) * _ANCHOR_STEP
        start = batch.timeline.starts[batch.sequence, None]
        rows = batch.rows[:, :1] - back % (batch.rows[:, :1] - start + 1).clamp(min=1)
        return self.stop[batch.timeline.columns["item"][rows]]

    def _around(self, anchors: Tensor) -> Tensor:
        """[B, nearby] places whose distance on the tour from an anchor is log-uniform."""
        shape, device = (len(anchors), self.nearby), anchors.device
        even = torch.rand(shape, device=device) * 2 - 1
        stops = (
            (even.abs() * self._log_reach).expm1().mul_(_SOFTENING).copysign(even).round().long()
        )
        stops += anchors.gather(1, torch.randint(_ANCHORS, shape, device=device))
        return self.tour[stops % len(self.tour)]

    @property
    def _log_reach(self) -> float:
        return log1p(len(self.tour) / 2 / _SOFTENING)

    def _chances(self, targets: Targets, items: Tensor) -> Tensor:
        """[B, K] the chance that each of a window's `items` is drawn at least once."""
        uniform = min(self.negatives / len(self.shuffled), 1)
        if not self.nearby:
            return torch.full_like(items, uniform, dtype=torch.float32)
        apart = (self.stop[items].unsqueeze(2) - self._anchors(targets).unsqueeze(1)).abs_()
        apart = apart.minimum(len(self.tour) - apart)
        once = (apart + _SOFTENING).reciprocal().mean(2).div_(2 * self._log_reach).clamp_(max=0.999)
        return uniform - (1 - uniform) * (self.nearby * once.neg_().log1p_()).expm1_()
