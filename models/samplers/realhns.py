"""RealHNS: "Exploring False Hard Negative Sample in Cross-Domain Recommendation" (RecSys 2023).

Shapes: S users, and vectors of width D.
"""

from dataclasses import dataclass
from math import ceil

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core import Need, SettingError, Span, bounded
from ..data import Targets, Timeline
from ..scoring import Scorer, Vectors
from .base import DrawConfig, Epoch, Negatives, best
from .memory import EMPTY, empty_memory
from .uniform import Uniform, take_uniform, topped_up

# Of the paper's 20 negatives, up to 8 become hard ones, and then 2 more cross-domain ones.
_SLOTS, _GENERAL, _CROSS = 20, 8, 2
_GROWTH = 1.15
_ITEM_CLUSTERS, _USER_GROUPS, _ROUNDS = 100, 20, 10
_BLOCK_CELLS = 1 << 22


@dataclass(frozen=True, kw_only=True)
class RealHNSConfig(DrawConfig):
    """A growing share of negatives is from a band of the user's ranking, if unlike the positive.

    Each epoch keeps `candidates` items of the band for each user. A step drops those whose cosine
    with the positive passes a rising threshold, and draws from the `top` of the rest. Users are
    grouped by their source history, and an outlier sometimes borrows the group's mean query.

    Attributes:
        band: Where the band starts and ends, as shares of the ranking from the top.
        cross_band: The band of a borrowed query.
        outliers: The share of each group of users that may borrow a query.
        start: The curriculum's step is ⌈(epoch − start) / 2⌉.
    """

    name = "realhns"
    reads_vectors = True
    search_space = {**DrawConfig.search_space, "outliers": Span(0, 0.3), "start": [0, 5]}

    band: tuple[float, float] = (0.1, 0.2)
    cross_band: tuple[float, float] = (0.0, 0.3)
    candidates: int = bounded(1000, 1, 32_768)
    top: int = bounded(100, 1)
    outliers: float = bounded(0.1, 0, 1)
    start: int = bounded(5, 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        bands = (self.band, self.cross_band)
        if not all(len(band) == 2 and 0 <= band[0] < band[1] <= 1 for band in bands):
            raise SettingError("a band is two rising shares from 0 to 1, such as [0.1, 0.2].")

    @property
    def reads_source(self) -> bool:
        return True

    def needs(self) -> set[Need]:
        return {"two domains"}

    def build(self, train: Timeline) -> Uniform:
        return RealHNS(self, train)


class RealHNS(Uniform):
    """Its buffers are computed afresh for each epoch, so no checkpoint holds them."""

    def __init__(self, config: RealHNSConfig, train: Timeline) -> None:
        super().__init__(config, train)
        self.config, self.users = config, len(train.user)
        widest = max(high - low for low, high in (config.band, config.cross_band))
        size = min(config.candidates, ceil(widest * len(self.shuffled)))
        # Each user's candidates.
        self.kept = nn.Buffer(empty_memory("realhns", train, size), persistent=False)
        self.share = nn.Buffer(torch.tensor(0.0), persistent=False)
        self.threshold = nn.Buffer(torch.tensor(0.0), persistent=False)

    def allocate(self, width: int) -> None:
        # Each user's borrowed query, or zero for a user who borrows none.
        self.borrowed = nn.Buffer(torch.zeros(self.users, width), persistent=False)

    def schedule(self) -> dict[str, float]:
        return {"hard_share": float(self.share)}

    def start_epoch(self, epoch: Epoch) -> None:
        super().start_epoch(epoch)
        assert epoch.latest_vectors is not None
        assert epoch.source_vectors is not None
        step = max(ceil((epoch.number - self.config.start) / 2), 0)
        hard = min(step, _GENERAL + _CROSS)
        self.share.fill_(hard / _SLOTS)
        if not hard:
            return
        queries, table = epoch.latest_vectors()
        units = F.normalize(table[self.among])
        self.threshold.copy_(cohesion(units, _ITEM_CLUSTERS) * min(_GROWTH ** min(step, 99) / 5, 1))
        source = epoch.source_vectors().queries[-self.users :]
        means, outlier = peers(queries, source, self.config.outliers)
        borrows = outlier & (torch.rand_like(means[:, 0]) < (hard - _GENERAL) / hard)
        self.borrowed.copy_(means * borrows.unsqueeze(1))
        self._keep_band(Vectors(queries, table), ~borrows, self.config.band)
        self._keep_band(Vectors(means, table), borrows, self.config.cross_band)

    def _keep_band(self, vectors: Vectors, chosen: Tensor, band: tuple[float, float]) -> None:
        """The band of a uniform sample of the items is a uniform sample of their band."""
        size = self.kept.shape[1]
        sample = self.shuffled[: ceil(size / (band[1] - band[0]))]
        low, high = int(band[0] * len(sample)), ceil(band[1] * len(sample))
        table = vectors.table[sample].T
        for users in chosen.nonzero()[:, 0].split(max(_BLOCK_CELLS // len(sample), 1)):
            items = sample[(vectors.queries[users] @ table).topk(high).indices[:, low:][:, :size]]
            self.kept[users] = F.pad(items.int(), (0, size - items.shape[1]), value=EMPTY)

    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        vectors, users = scorer.vectors(), targets.batch.sequence
        kept, borrowed = self.kept[users].long().unsqueeze(1), self.borrowed[users].unsqueeze(1)
        table = F.embedding(kept[:, 0].clamp(min=0), vectors.table)
        query = torch.where(borrowed.any(-1, keepdim=True), borrowed, vectors.query)
        positive = F.normalize(F.embedding(targets.item, vectors.table), dim=-1)
        alike = positive @ table.mT > self.threshold * table.norm(dim=-1).unsqueeze(1)
        scores = (query @ table.mT).float().masked_fill_(alike | (kept == EMPTY), -torch.inf)
        scores, items = best(scores, kept.clamp(min=0), self.config.top)
        allowed = (scores > -torch.inf) & ~self.excluded(targets, items)
        hard, uniform = take_uniform(items, allowed, self.negatives), super().draw(scorer, targets)
        used = torch.rand_like(hard.weight) < self.share * hard.weight
        return topped_up(hard._replace(weight=used.float()), uniform)


def clusters(units: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Cosine k-means of unit vectors [N, D]: each one's cluster [N], and the centres [K, D]."""
    centres = units[torch.randperm(len(units))[:count].to(units.device)]
    for _ in range(_ROUNDS):
        cluster = (units @ centres.T).argmax(1)
        centres = F.normalize(torch.zeros_like(centres).index_add_(0, cluster, units))
    return cluster, centres


def cohesion(units: Tensor, count: int) -> Tensor:
    """The mean over `count` clusters of their members' mean cosine with the centre."""
    cluster, centres = clusters(units, count)
    sizes = cluster.bincount()
    return (cluster.bincount((units * centres[cluster]).sum(1)) / sizes)[sizes > 0].mean()


def peers(queries: Tensor, source: Tensor, outliers: float) -> tuple[Tensor, Tensor]:
    """For each user, the group's mean query [S, D], and whether the user is an outlier [S]."""
    group, centres = clusters(F.normalize(source), _USER_GROUPS)
    sizes = group.bincount(minlength=len(centres))
    sums = queries.new_zeros(len(centres), queries.shape[1]).index_add_(0, group, queries)
    means = sums[group] / sizes[group].unsqueeze(1)
    order = (4 * group + F.cosine_similarity(queries, means).double()).argsort(stable=True)
    place = order.argsort() - (sizes.cumsum(0) - sizes)[group]
    return means, place + 1 <= outliers * sizes[group]
