"""The baseline for discovery: popular places near the user's last."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...core import Need, bounded
from ...data import Batch, Catalogue, Log, pairwise_km, required
from ...scoring import Ranker
from ..base import ClosedForm, Model, ModelConfig


@dataclass(frozen=True, kw_only=True)
class NearestPopularConfig(ModelConfig):
    """A gravity model: (1 + a place's training visitors) / (1 + km / reach_km)^power."""

    name = "nearest-popular"
    baseline = True
    way = ClosedForm(needs_order=True)

    reach_km: float = bounded(0.01, 1e-3)
    power: float = bounded(1.5, 0)

    def needs(self) -> set[Need]:
        return {"coordinates"}

    def build(self, catalogue: Catalogue) -> Model:
        return NearestPopular(self, catalogue)


class NearestPopular(Model):
    stored_names = {"log_visitors": "fame"}

    places: Tensor  # [V, 3]
    origins: Tensor  # [V, 3]
    log_visitors: Tensor  # [V]

    def __init__(self, config: NearestPopularConfig, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.config = config
        places = required(catalogue.facets.places)
        self.register_buffer("places", places.vectors(), persistent=False)
        self.register_buffer("origins", places.vectors(as_origins=True), persistent=False)
        self.register_buffer("log_visitors", torch.zeros(catalogue.items))

    def fit(self, train: Log) -> None:
        super().fit(train)
        self.log_visitors.copy_(torch.tensor(train.visitors()).log1p())

    def encode(self, batch: Batch) -> Ranker:
        return _Gravity(self, batch.item.flatten())


@dataclass(frozen=True)
class _Gravity(Ranker):
    model: NearestPopular
    here: Tensor  # [B·L]

    def catalogue(self, slots: Tensor) -> Tensor:
        config = self.model.config
        km = pairwise_km(self.model.origins[self.here[slots]], self.model.places)
        return self.model.log_visitors - config.power * km.div_(config.reach_km).log1p_()
