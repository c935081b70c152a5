"""FPMC: factorised personalised Markov chains (Rendle et al., WWW 2010), for baskets of one."""

from dataclasses import dataclass

import torch

from ...core import Span, bounded
from ...data import Batch, Catalogue
from ...kernels import Dropout
from ...scoring import DotScorer
from ..base import Model, Network, NetworkConfig, NextEvents, UserEmbedding, embedding


@dataclass(frozen=True, kw_only=True)
class FPMCConfig(NetworkConfig):
    """The sum of two dot products: of an item with the user, and of it with their last item.

    Attributes:
        width: That of each of the two factorisations.
    """

    name = "fpmc"
    way = NextEvents(
        sampler="uniform", sampler_settings={"negatives": 1, "exclude": "none"}, default_loss="bpr"
    )
    training_defaults = {"learning_rate": 1e-2, "weight_decay": 0.1}
    search_space = {"width": [32, 64, 128], "dropout": Span(0, 0.6)}

    width: int = bounded(64, 1, 4096)
    dropout: float = bounded(0.0, 0, 0.99)

    def build(self, catalogue: Catalogue) -> Model:
        return FPMC(self, catalogue)


class FPMC(Network):
    def __init__(self, config: FPMCConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.users = UserEmbedding(catalogue.users, config.width)
        self.last_items = embedding(catalogue.items, config.width)
        self.next_items = embedding(catalogue.items, 2 * config.width)
        self.dropout = Dropout(config.dropout)

    def forward(self, batch: Batch) -> DotScorer:
        last = self.last_items(batch.item)
        query = torch.cat([self.users(batch.user).expand_as(last), last], -1)
        return DotScorer(self.dropout(query), self.next_items.weight)
