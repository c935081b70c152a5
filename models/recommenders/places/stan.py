"""STAN: "Spatio-Temporal Attention Network for Next Location Recommendation", in causal form.

Shapes: B windows, each of L slots (a slot holds one event), V places, M candidates.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core import Need, Span, bounded
from ...data import Batch, Catalogue, Log, farthest_km, pairwise_km, required
from ...kernels import Dropout
from ...scoring import AttentiveScorer, DotScorer, Scorer
from ..base import Model, Network, NetworkConfig, UserEmbedding, attend, causal, embedding


@dataclass(frozen=True, kw_only=True)
class STANConfig(NetworkConfig):
    """Attention with gaps in space and time, then a match of each candidate with each check-in."""

    name = "stan"
    has_vectors = False
    training_defaults = {"learning_rate": 1e-2}
    search_space = {"width": [25, 50, 100], "dropout": Span(0.1, 0.6)}

    width: int = bounded(50, 1, 4096)
    dropout: float = bounded(0.3, 0, 0.99)

    def needs(self) -> set[Need]:
        return {"times", "coordinates"}

    def build(self, catalogue: Catalogue) -> Model:
        return STAN(self, catalogue)


class STAN(Network):
    """s_t(v) = Σ_{i≤t} w_i (p_v · z_i) φ(D(v_i, v), τ_t − τ_i), for states z and times τ.

    The paper's interpolated interval embeddings, once summed, are the affine φ = aΔs + bΔτ + c.
    """

    def __init__(self, config: STANConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.points = nn.Buffer(catalogue.points(), persistent=False)
        self.longest = nn.Buffer(torch.ones(2))  # training's largest gaps: [km, seconds]
        self.places = embedding(catalogue.items, config.width, std=0.1)
        self.users = UserEmbedding(catalogue.users, config.width, std=0.1)
        self.hours = embedding(168, config.width, std=0.1)
        self.dropout = Dropout(config.dropout)
        self.project = nn.Linear(config.width, 3 * config.width, bias=False)
        self.interval = nn.Parameter(torch.tensor([0.0, 0.0, 1.0]))
        self.position = nn.Parameter(torch.ones(config.window, 1))

    def fit(self, train: Log) -> None:
        super().fit(train)
        time = required(train.facets.clock).time
        km = farthest_km(self.catalogue.points()[np.unique(train.item)]).max()
        seconds = (time[train.offsets[1:] - 1] - time[train.offsets[:-1]]).max()
        self.longest.copy_(torch.tensor([float(km), float(seconds)]).clamp(min=1e-3))

    def forward(self, batch: Batch) -> Scorer:
        inputs = self.places(batch.item) + self.users(batch.user) + self.hours(batch.hour)
        query, key, value = self.project(self.dropout(inputs)).chunk(3, -1)
        per_km, per_second = self.interval[:2] / self.longest
        here, time, visible = self.points[batch.item], batch.time, causal(inputs)
        timing = per_second * (time.unsqueeze(2) - time.unsqueeze(1)) + self.interval[2]
        states = attend(query @ key.mT + per_km * pairwise_km(here, here) + timing, visible, value)
        states = states * self.position[: inputs.shape[1]] / self.window**0.5
        # The terms in time do not depend on the candidate, so they fold into one query.
        by_time = DotScorer((timing * visible) @ states, self.places.weight)
        return _Match(by_time, per_km * states, here, self.points)


@dataclass(frozen=True)
class _Match(AttentiveScorer):
    by_time: DotScorer
    by_distance: Tensor  # [B, L, D] a·w_i·z_i
    here: Tensor  # [B, L, 3]
    points: Tensor  # [V, 3]

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.here), self.here.shape[1], len(self.points)

    def cut(self, window: int, length: int) -> Self:
        part = (slice(window, window + 1), slice(length))
        by_time = replace(self.by_time, query=self.by_time.query[part])
        return type(self)(by_time, self.by_distance[part], self.here[part], self.points)

    def at_every_slot(self, items: Tensor) -> Tensor:
        shared = items.unsqueeze(0)
        return self.by_time.pool(shared) + self._terms(shared).cumsum(1)

    def pool(self, items: Tensor) -> Tensor:
        """Computes the distance terms at every slot, but sums them only where a pool is used."""
        logits, so_far = self.by_time.pool(items), causal(self.here).float()
        for number, pool in enumerate(items.split(1)):
            its_slots = slice(number, None, len(items))
            logits[:, its_slots] += so_far[its_slots] @ self._terms(pool)
        return logits

    def candidates(self, items: Tensor) -> Tensor:
        terms: Tensor = self._terms(items.flatten(1)).unflatten(2, items.shape[1:])
        return self.by_time.candidates(items) + (terms * causal(items).T.unsqueeze(-1)).sum(1)

    def _terms(self, items: Tensor) -> Tensor:
        """[B, L, M] what check-in i adds to the score of `items` [B or 1, M] by distance."""
        km = pairwise_km(self.here, F.embedding(items, self.points))
        return self.by_distance @ F.embedding(items, self.by_time.table).mT * km
