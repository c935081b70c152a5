"""XSimGCL: extremely simple graph contrastive learning (Yu et al., TKDE 2023)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ...core import Around, bounded
from ...data import Catalogue
from ...kernels import info_nce
from ..base import Model
from .lightgcn import LARGE_BATCHES, LightGCN, LightGCNConfig
from .views import Views, layers, mean


@dataclass(frozen=True, kw_only=True)
class XSimGCLConfig(LightGCNConfig):
    """lightgcn with noise on each layer, whose first layer is pulled towards the layers' mean.

    Attributes:
        noise: The length of the random step that each vector takes, away from zero.
        contrast: The weight of InfoNCE between the two, at `temperature`.
    """

    name = "xsimgcl"
    training_defaults = LARGE_BATCHES | {"learning_rate": 0.03, "patience": 6}
    search_space = {**LightGCNConfig.search_space, "contrast": Around(5), "noise": Around(3)}

    layers: int = bounded(3, 1, 16)
    noise: float = bounded(0.2, 0)
    contrast: float = bounded(0.1, 0)
    l2: float = bounded(1e-4, 0)
    temperature: float = bounded(0.15, 1e-3)

    def build(self, catalogue: Catalogue) -> Model:
        return XSimGCL(self, catalogue)


class XSimGCL(LightGCN):
    def __init__(self, config: XSimGCLConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.config = config

    def views(self) -> Views:
        noisy = layers(self.nodes, self.depth, lambda _, x: self._perturbed(self.graph(x)))[1:]
        config, overall = self.config, mean(noisy)
        return Views(
            [overall],
            lambda sides: config.contrast * info_nce(overall, noisy[0], sides, config.temperature),
        )

    def final(self) -> Tensor:
        return mean(self.propagated()[1:])

    def _perturbed(self, x: Tensor) -> Tensor:
        direction = F.normalize(torch.rand_like(x))
        return x.addcmul(x.detach().sign(), direction, value=self.config.noise)
