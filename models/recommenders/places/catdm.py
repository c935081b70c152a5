"""CatDM: "A Category-Aware Deep Model for Successive POI Recommendation on Sparse Check-in
Data" (WWW 2020).

Shapes: B windows, each of L slots (a slot holds one event).
"""

from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core import Need, Span, bounded
from ...data import Batch, Catalogue, Log, Targets, distance_km, pairwise_km, required
from ...kernels import Dropout
from ...scoring import DotScorer, Scorer, per_slot
from ..base import Model, Network, UserEmbedding, attend, causal, embedding, mean_of
from .categories import CategoryConfig, categories

_PERIODS = 12
_DAY_SECONDS = 86_400
# Far beyond any logit, so filtered places rank last, yet small enough to keep their order.
_FILTERED = 1000.0


@dataclass(frozen=True, kw_only=True)
class CatDMConfig(CategoryConfig):
    """Ranks places by their distance, in one space, from the user, the hour and an LSTM's state.

    Attributes:
        offset: It starts above 0, since the scores, which are negated distances, never are.
        filter: Whether to train the first stage, and rank the places that it rejects last.
        category_share: The share of categories that the filter keeps (the paper: 130 of 233).
        radius_km: The filter keeps places nearer than this to the last check-in.
    """

    name = "catdm"
    training_defaults = {"learning_rate": 1e-2}
    search_space = {"width": [32, 64, 128], "dropout": Span(0.1, 0.6)}

    offset: float = bounded(4.0, -100, 100)
    width: int = bounded(64, 1, 4096)
    dropout: float = bounded(0.3, 0, 0.99)
    filter: bool = False
    category_share: float = bounded(0.56, 0.001, 1)
    radius_km: float = bounded(8.0, 0)

    def needs(self) -> set[Need]:
        return {"times", "coordinates"} if self.filter else {"times"}

    def uses_positions(self, offered: set[Need]) -> bool:
        return self.filter or super().uses_positions(offered)

    def build(self, catalogue: Catalogue) -> Model:
        return CatDM(self, catalogue)


class CatDM(Network):
    """s = −‖p − e‖² − ‖p − r‖² − ‖p − h‖² − ‖p − ω‖² − ‖c − e‖² − b, as one dot product.

    The vectors are the place p, its category c, the user e, the period of the day r, the LSTM's
    state h and the long-term preference ω. The number b is the place's bias.
    """

    def __init__(self, config: CatDMConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        width = config.width
        self.category = nn.Buffer(categories(catalogue))
        self.period = nn.Buffer(torch.arange(24) // 2)  # each hour's period of the day
        self.places = embedding(catalogue.items, width)
        self.kinds = embedding(int(self.category.max()) + 1, width)
        self.users = UserEmbedding(catalogue.users, width)
        self.slots = embedding(2 * _PERIODS, width)
        self.merge = nn.Linear(2 * width, width, bias=False)
        self.dropout = Dropout(config.dropout)
        self.lstm = nn.LSTM(width, width, batch_first=True)
        self.period_weights = embedding(_PERIODS, 3 * width + 1)
        self.bias = nn.Parameter(torch.zeros(catalogue.items, 1))
        self.filter = _Filter(config, catalogue) if config.filter else None

    def fit(self, train: Log) -> None:
        """Cut the day into periods with about equally many training check-ins."""
        super().fit(train)
        counts = np.bincount(required(train.facets.clock).hour_of_day, minlength=24)
        before = np.cumsum(counts) - counts
        self.period.copy_(torch.tensor(before * _PERIODS // counts.sum()).clamp(max=_PERIODS - 1))

    def forward(self, batch: Batch) -> Scorer:
        place = self.places(batch.item)
        user = self.users(batch.user).expand_as(place)
        state, _ = self.lstm(self.merge(self.dropout(torch.cat([place, user], -1))))
        period = self.period[batch.hour % 24]
        slot = self.slots(period + _PERIODS * (batch.hour >= 5 * 24))
        anchors = torch.stack([user, slot, state, self._long_term(state, user, period)])
        constant = -_square(anchors).sum(0) - _square(user)
        query = torch.cat([2 * anchors.sum(0), 2 * user, torch.ones_like(constant), constant], -1)
        point, kind = self.places.weight, self.kinds(self.category)
        bias = -len(anchors) * _square(point) - _square(kind) - self.bias
        scorer = DotScorer(query, torch.cat([point, kind, bias, torch.ones_like(bias)], -1))
        return scorer if self.filter is None or self.training else self.filter.wrap(scorer, batch)

    def _long_term(self, state: Tensor, user: Tensor, period: Tensor) -> Tensor:
        """ω: attention over the mean state so far of each period of the day.

        A period's mean changes only at its own check-ins, so it is held at the latest of them.
        """
        same = (period.unsqueeze(2) == period.unsqueeze(1)) & causal(state)
        means = mean_of(same, state)
        features = F.pad(torch.cat([user, means * user, means], -1).relu(), (0, 1), value=1)
        logits = (features * self.period_weights(period)).sum(-1)
        latest = same.cumsum(1, dtype=torch.int32) == 1
        return attend(logits.unsqueeze(1), latest, means)

    def own_loss(self, targets: Targets) -> Tensor | float:
        return 0.0 if self.filter is None else self.filter.loss(targets)


class _Filter(nn.Module):
    """The first stage, which has separate tables. It predicts the next 24 hours' categories."""

    def __init__(self, config: CatDMConfig, catalogue: Catalogue) -> None:
        super().__init__()
        self.category = nn.Buffer(categories(catalogue), persistent=False)
        self.points = nn.Buffer(catalogue.points(), persistent=False)
        count = int(self.category.max()) + 1
        self.kept, self.radius_km = ceil(config.category_share * count), config.radius_km
        self.kinds = embedding(count, config.width)
        self.users = UserEmbedding(catalogue.users, config.width)
        self.merge = nn.Linear(2 * config.width, config.width, bias=False)
        self.lstm = nn.LSTM(config.width, config.width, batch_first=True)
        self.bias = nn.Parameter(torch.zeros(count))

    def logits(self, batch: Batch) -> Tensor:
        kind = self.kinds(self.category[batch.item])
        user = self.users(batch.user).expand_as(kind)
        state, _ = self.lstm(self.merge(torch.cat([kind, user], -1)))
        return F.linear(user + state + kind, self.kinds.weight, self.bias)

    def loss(self, targets: Targets) -> Tensor:
        batch = targets.batch
        wait = batch.timeline.columns["time"][targets.rows].unsqueeze(1) - batch.time.unsqueeze(2)
        soon = causal(wait).T & (wait <= _DAY_SECONDS) & targets.mask.unsqueeze(1)
        numbers = torch.arange(len(self.bias), device=wait.device)
        wanted = soon.float() @ (self.category[targets.item].unsqueeze(-1) == numbers).float() > 0
        return -(self.logits(batch).float().log_softmax(-1) * wanted).sum()

    def wrap(self, scorer: DotScorer, batch: Batch) -> Scorer:
        logits = self.logits(batch)
        rejected = logits < logits.topk(self.kept).values[..., -1:]
        return _Filtered(scorer, self, rejected, self.points[batch.item])


@dataclass(frozen=True)
class _Filtered(Scorer):
    ranker: DotScorer
    stage: _Filter
    rejected: Tensor  # [B, L, categories]
    here: Tensor  # [B, L, 3]

    def catalogue(self, slots: Tensor) -> Tensor:
        rejected = self.rejected.flatten(0, 1)[slots][:, self.stage.category]
        km = pairwise_km(self.here.flatten(0, 1)[slots], self.stage.points)
        return self._lowered(self.ranker.catalogue(slots), rejected, km)

    def candidates(self, items: Tensor) -> Tensor:
        return self._filtered(self.ranker.candidates(items), items)

    def shared(self, items: Tensor) -> Tensor:
        expanded = items.unsqueeze(1).expand(*self.here.shape[:2], -1)
        return self._filtered(self.ranker.shared(items), expanded)

    def pool(self, items: Tensor) -> Tensor:
        expanded = per_slot(items, self.here.shape[1]).expand(*self.here.shape[:2], -1)
        return self._filtered(self.ranker.pool(items), expanded)

    def softmax_loss(self, targets: Targets) -> Tensor:
        """The unfiltered loss: the filter takes no part in the ranker's training."""
        return self.ranker.softmax_loss(targets)

    def vectors(self) -> DotScorer:
        return self.ranker

    def _filtered(self, scores: Tensor, items: Tensor) -> Tensor:
        rejected = self.rejected.gather(-1, self.stage.category[items])
        km = distance_km(self.here.unsqueeze(2), self.stage.points[items])
        return self._lowered(scores, rejected, km)

    def _lowered(self, scores: Tensor, rejected: Tensor, km: Tensor) -> Tensor:
        return scores - _FILTERED * (rejected | (km >= self.stage.radius_km))


def _square(vectors: Tensor) -> Tensor:
    return vectors.square().sum(-1, keepdim=True)
