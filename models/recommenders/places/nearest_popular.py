"""The baseline for discovery: popular places near the user's last one."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...core import Need, Span, bounded
from ...data import Batch, Catalogue, Log, pairwise_km, required
from ...scoring import FunctionRanker, Ranker
from ..base import ClosedForm, Model, ModelConfig, joined, say_distance, say_popularity


@dataclass(frozen=True, kw_only=True)
class NearestPopularConfig(ModelConfig):
    """A gravity model: (1 + a place's training visitors) / (1 + km / reach_km)^power."""

    name = "nearest-popular"
    baseline = True
    way = ClosedForm(needs_order=True)
    search_space = {"reach_km": Span(0.001, 3, log=True), "power": Span(0.5, 3)}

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
        self.log_visitors = nn.Buffer(torch.zeros(catalogue.items))

    def fit(self, train: Log) -> None:
        super().fit(train)
        self.log_visitors.copy_(torch.tensor(train.visitors()).log1p())

    def encode(self, batch: Batch) -> Ranker:
        atlas, last = required(self.atlas()), batch.item.flatten()

        def scores(slots: Tensor) -> Tensor:
            km = pairwise_km(atlas.start(last[slots], batch.request_position(slots)), atlas.points)
            return self.log_visitors - self.config.power * km.div_(self.config.reach_km).log1p_()

        def why(slots: Tensor, items: Tensor) -> list[str]:
            km = atlas.km(last[slots], batch.request_position(slots), items).tolist()
            visitors = self.log_visitors[items].expm1().round().long().tolist()
            popular = (say_popularity(count, "visitor") for count in visitors)
            return list(map(joined, popular, map(say_distance, km)))

        return FunctionRanker(scores, why)
