"""Measurements, after each epoch, of how hard the negatives are. They do not affect training."""

import torch
from torch import Tensor

from ..data import Targets, pairwise_km
from ..scoring import Scorer
from .step import Step

BUCKETS = 5
NEARBY = 2000
_WINDOWS = 16
_POSITIONS = 256
_BLOCK_CELLS = 1 << 24


class Probe:
    """Scores the same sample of training windows after each epoch, with dropout off."""

    def __init__(self, step: Step) -> None:
        self.step = step
        numbers = torch.randperm(len(step.windows) - 1)[:_WINDOWS]
        self.targets = step.targets(numbers.to(step.train.device))
        self.nearby = None
        if step.ranks and step.train.catalogue.facets.places:
            self.nearby = _nearby_unvisited(self.targets)

    @torch.no_grad()
    def measure(self) -> dict[str, float]:
        """The epoch's diagnostics by name, each a share between 0 and 1.

        `drawn_1` to `drawn_5`: the sampler's negatives by σ(score), in fifths from easy to hard.
        `nearby_1` to `nearby_5`: the same for the 2,000 unvisited places nearest to the positive.
        `visited_later`: the sampler's negatives that the user visits later in the training part.
        The model and the sampler may add more.
        """
        if not self.step.ranks:
            return self.step.model.diagnostics()
        scorer = self.step.model.eval().encode(self.targets.batch)
        shares = self._drawn(scorer) | self.step.model.diagnostics()
        if self.nearby is not None:
            slots, items, real = self.nearby
            shares |= bucket_shares("nearby", scorer.catalogue(slots).gather(1, items)[real])
        return shares

    def _drawn(self, scorer: Scorer) -> dict[str, float]:
        if self.step.sampler is None:
            return {}
        targets = self.targets
        items, weight, _ = self.step.sampler.eval().draw(scorer, targets)
        items, real = items.expand_as(weight), (weight > 0) & targets.mask.unsqueeze(-1)
        last = self.step.train.visits.last_row(targets.batch.sequence[:, None, None], items)
        later = (last > targets.rows.unsqueeze(-1))[real]
        shares = bucket_shares("drawn", scorer.candidates(items)[real])
        shares |= self.step.sampler.schedule()
        return shares | ({"visited_later": later.float().mean().item()} if len(later) else {})


def bucket_shares(prefix: str, logits: Tensor) -> dict[str, float]:
    """The share of σ(logits) in five equal bins, the last of which includes 1."""
    if not len(logits):
        return {}
    buckets = (logits.sigmoid() * BUCKETS).long().clamp(max=BUCKETS - 1)
    counts = buckets.bincount(minlength=BUCKETS).tolist()
    return {f"{prefix}_{number}": count / len(logits) for number, count in enumerate(counts, 1)}


def _nearby_unvisited(targets: Targets) -> tuple[Tensor, Tensor, Tensor]:
    """Q sampled targets' indexes, the K unvisited items nearest to each, and a mask [Q, K]."""
    timeline = targets.batch.timeline
    points = timeline.catalogue.points().to(timeline.device)
    slots = targets.mask.flatten().nonzero().squeeze(1)
    count = max(min(_POSITIONS, _BLOCK_CELLS // len(points)), 1)
    slots = slots[torch.randperm(len(slots))[:count].to(slots.device)]
    km = pairwise_km(points[targets.item.flatten()[slots]], points)
    sequence = targets.batch.sequence[slots // targets.rows.shape[1]]
    visited = timeline.visits.before(sequence, targets.rows.flatten()[slots] + 1)
    km[visited.query, visited.item] = torch.inf
    km = km[:, targets.among]
    nearest, items = km.topk(min(NEARBY, km.shape[1]), largest=False)
    return slots, items + targets.among.start, nearest.isfinite()
