"""EXHANS.

From "Exploration and Exploitation of Hard Negative Samples for Cross-Domain Sequential
Recommendation" (WSDM 2025).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import sqrt
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core import Need, Span, bounded
from ..data import Targets, Timeline, distance_km
from ..scoring import DotScorer, Scorer, Vectors, per_slot
from .base import Epoch, Negatives, Sampler, best, top_negatives
from .dns import PoolConfig
from .dop import positiveness, require_shortlist
from .memory import EMPTY, empty_memory, remember
from .uniform import take_uniform, topped_up

_FLAT = 1e-8  # λ of Eq. 9
_WITHOUT_CURRICULUM = 0.5


@dataclass(frozen=True, kw_only=True)
class EXHANSConfig(PoolConfig):
    """Negatives that score high in the target domain but not in the source, with a replay buffer.

    With probability ε a draw explores: it takes the largest g·rᵀ − α·rˢ of a pool (Eq. 6). The r
    are the target's and the frozen source encoder's dot products, and g favours items more popular
    than the positive. Otherwise it draws from the user's buffer of earlier finds.

    Attributes:
        source: Whether the source encoder guides it. If not, α is 0.
        popularity: Whether popular items are favoured. If not, g is 1.
        replay: Whether there is a buffer. If not, ε is 1.
        curriculum: Whether ε decays. If not, it is ½.
        temperature: τ of Eq. 5.
        boost: g·rᵀ as `printed`, or rᵀ + (g − 1)·|rᵀ|, which also raises a negative score.
        buffer: How many items each user's buffer holds. It keeps the hardest by rᵀ.
        replay_top: If above 0, a replay draws from only this many of them: the hardest at its slot.
        decay_rate: η of Eq. 9, the most that ε falls in an epoch.
        span: C of Eq. 9, in epochs.
        floor: The least ε.
        shortlist: If above 0, DoP's distance step chooses among this many of the largest scores.
    """

    name = "exhans"
    aliases = {"pace": "decay_rate"}
    reads_vectors = True
    search_space = {
        **PoolConfig.search_space,
        "alpha": Span(0.01, 0.5, log=True),
        "floor": Span(0.2, 0.9),
        "buffer": [20, 100],
    }

    pool: int = bounded(100, 1, 32_768)
    source: bool = True
    popularity: bool = True
    replay: bool = True
    curriculum: bool = True
    alpha: float = bounded(0.3, 0)
    temperature: float = bounded(1.0, 1e-6)
    boost: Literal["printed", "magnitude"] = "printed"
    buffer: int = bounded(100, 1, 4096)
    replay_top: int = bounded(0, 0, 4096)
    decay_rate: float = bounded(0.1, 0, 1)
    span: int = bounded(5, 1)
    floor: float = bounded(0.5, 0, 1)
    shortlist: int = bounded(0, 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_shortlist(self, self.shortlist)

    @property
    def reads_source(self) -> bool:
        return self.source

    def needs(self) -> set[Need]:
        wanted: dict[Need, object] = {"two domains": self.source, "coordinates": self.shortlist}
        return {need for need, setting in wanted.items() if setting}

    def build(self, train: Timeline) -> Sampler:
        return EXHANS(self, train)

    def epsilon(self, losses: Sequence[float]) -> float:
        """The chance to explore in the epoch after those with these `losses` (Eq. 8 and 9)."""
        if not (self.replay and self.curriculum):
            return _WITHOUT_CURRICULUM if self.replay else 1.0
        epsilon, changes = 1.0, [abs(now - before) for before, now in pairwise(losses)]
        for end, change in enumerate(changes, 1):
            recent = sqrt(sum(each**2 for each in changes[:end][-self.span :]) + _FLAT)
            epsilon = max(epsilon - self.decay_rate * change / recent, self.floor)
        return epsilon


class EXHANS(Sampler):
    source: Vectors

    def __init__(self, config: EXHANSConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.config = config
        self.counts = nn.Buffer(torch.tensor(train.log.counts()).float(), persistent=False)
        self.epsilon = nn.Buffer(torch.tensor(1.0))
        # Each history's buffer.
        self.found = nn.Buffer(empty_memory("exhans", train, config.buffer * config.replay))
        if config.shortlist:
            self.places = nn.Buffer(train.catalogue.points(), persistent=False)

    def start_epoch(self, epoch: Epoch) -> None:
        super().start_epoch(epoch)
        self.epsilon.fill_(self.config.epsilon(epoch.losses))
        if self.config.source:
            assert epoch.source_vectors is not None
            self.source = epoch.source_vectors()

    def schedule(self) -> dict[str, float]:
        return {"epsilon": float(self.epsilon)}

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        vectors = scorer.vectors()
        explored = self._explore(vectors, targets)
        if not self.config.replay:
            return explored
        held = self.found[targets.batch.sequence].long()
        stored = held.clamp(min=0).unsqueeze(1)
        allowed = (held != EMPTY).unsqueeze(1) & ~self.excluded(targets, stored)
        if top := min(self.config.replay_top, held.shape[1]):
            hardness = vectors.shared(stored[:, 0]).float().masked_fill_(~allowed, -torch.inf)
            allowed &= hardness >= hardness.topk(top).values[..., -1:]
        replayed = take_uniform(stored, allowed, self.negatives)
        exploits = torch.rand_like(explored.weight[..., :1]) >= self.epsilon
        exploits &= replayed.weight[..., :1] > 0
        if self.training:
            new = (explored.weight > 0) & ~exploits & targets.mask.unsqueeze(-1)
            items = torch.cat([held, explored.items.masked_fill(~new, EMPTY).flatten(1)], 1)
            remember(self.found, targets, items, vectors.overall(items.clamp(min=0), targets.mask))
        return topped_up(replayed._replace(weight=replayed.weight * exploits), explored)

    def _explore(self, vectors: DotScorer, targets: Targets) -> Negatives:
        config, pools = self.config, self.draw_pools(vectors.pools, self.config.pool)
        excluded, scores = self.excluded(targets, pools), vectors.pool(pools).float()
        if config.popularity:
            counts = per_slot(self.counts[pools], scores.shape[1])
            positive = self.counts[targets.item]
            extra = popularity_boost(counts, positive, excluded, config.temperature)
            scores = scores.addcmul(extra, scores if config.boost == "printed" else scores.abs())
        if config.source:
            liked = DotScorer(F.embedding(targets.rows, self.source.queries), self.source.table)
            scores = scores.sub(liked.pool(pools), alpha=config.alpha)
        scores = scores.masked_fill_(excluded, -torch.inf)
        if not config.shortlist:
            return top_negatives(scores, pools, self.negatives)
        scores, items = best(scores, pools, config.shortlist)
        km = distance_km(self.places[items], self.places[targets.item].unsqueeze(2))
        return top_negatives(positiveness(scores, km), items, self.negatives)


def popularity_boost(
    counts: Tensor, positive: Tensor, excluded: Tensor, temperature: float
) -> Tensor:
    """g − 1 (Eq. 4 and 5), from a pool's training `counts` [..., M] and the `positive`'s count."""
    positive = positive.clamp(min=1).unsqueeze(-1)
    relative = (counts - positive).clamp_(min=0).div_(positive * temperature)
    return relative.masked_fill_(excluded, -1e30).softmax(-1)
