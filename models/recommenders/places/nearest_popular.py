"""The baseline for discovery: popular places near the user's last one."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from ...core import Need, bounded
from ...data import Batch, Catalogue, Log, pairwise_km, required
from ...scoring import FunctionRanker, Ranker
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

    def __init__(self, config: NearestPopularConfig, catalogue: Catalogue) -> None:
        super().__init__(catalogue)
        self.config = config
        places = required(catalogue.facets.places)
        self.places = nn.Buffer(places.vectors(), persistent=False)
        self.origins = nn.Buffer(places.vectors(as_origins=True), persistent=False)
        self.log_visitors = nn.Buffer(torch.zeros(catalogue.items))

    def fit(self, train: Log) -> None:
        super().fit(train)
        self.log_visitors.copy_(torch.tensor(train.visitors()).log1p())

    def encode(self, batch: Batch) -> Ranker:
        return FunctionRanker(partial(self._scores, batch.item.flatten()))

    def _scores(self, here: Tensor, slots: Tensor) -> Tensor:
        km = pairwise_km(self.origins[here[slots]], self.places)
        return self.log_visitors - self.config.power * km.div_(self.config.reach_km).log1p_()
