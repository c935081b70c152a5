"""SGL: self-supervised graph learning (Wu et al., SIGIR 2021)."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from ...core import Around, bounded
from ...data import Catalogue, Log
from ...kernels import info_nce
from ..base import Model
from .lightgcn import LARGE_BATCHES, LightGCN, LightGCNConfig
from .matrices import normalised
from .views import Views, mean


@dataclass(frozen=True, kw_only=True)
class SGLConfig(LightGCNConfig):
    """lightgcn, with two randomly thinned graphs whose vectors are pulled together.

    Attributes:
        drop: Whether each epoch's two graphs lack some `edges`, or some `nodes` with their edges.
        rate: The chance that an edge or a node is dropped.
        contrast: The weight of InfoNCE between the two, at `temperature`.
    """

    name = "sgl"
    training_defaults = LARGE_BATCHES | {"learning_rate": 0.03, "patience": 6}
    search_space = {**LightGCNConfig.search_space, "contrast": Around(5), "temperature": Around(2)}

    layers: int = bounded(3, 1, 16)
    drop: Literal["edges", "nodes"] = "edges"
    rate: float = bounded(0.1, 0, 0.99)
    contrast: float = bounded(0.1, 0)
    temperature: float = bounded(0.2, 1e-3)

    def build(self, catalogue: Catalogue) -> Model:
        return SGL(self, catalogue)


class SGL(LightGCN):
    def __init__(self, config: SGLConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.config = config

    def fit(self, train: Log) -> None:
        super().fit(train)
        # Both graphs' weights.
        self.thinned = nn.Buffer(self.graph.values.repeat(2, 1), persistent=False)

    def start_epoch(self) -> None:
        for values in self.thinned:
            values.copy_(normalised(self.graph, self._kept().float()))

    def _kept(self) -> Tensor:
        graph, rate = self.graph, self.config.rate
        if self.config.drop == "nodes":
            stays = torch.rand_like(self.nodes[:, 0]) >= rate
            return stays[graph.rows] & stays[graph.columns]
        # The pattern is symmetric, so `by_column` leads from each edge to its reverse.
        stays = torch.rand_like(graph.values) >= rate
        return stays.where(graph.rows < graph.columns, stays[graph.by_column])

    def views(self) -> Views:
        config, (one, other) = self.config, (mean(self.propagated(v)) for v in self.thinned)
        return Views(
            [self.final()],
            lambda sides: config.contrast * info_nce(one, other, sides, config.temperature),
        )
