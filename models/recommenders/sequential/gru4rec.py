"""GRU4Rec (Hidasi, Karatzoglou, Baltrunas and Tikk, ICLR 2016), with a tied item table."""

from dataclasses import dataclass

from torch import nn

from ...core import Span, bounded
from ...data import Batch, Catalogue
from ...kernels import Dropout
from ...scoring import DotScorer
from ..base import Model, Network, NetworkConfig, NextEvents, embedding


@dataclass(frozen=True, kw_only=True)
class GRU4RecConfig(NetworkConfig):
    """One GRU layer over the user's items, mapped back to the item table."""

    name = "gru4rec"
    way = NextEvents(allows_bfloat16=False)
    training_defaults = {"learning_rate": 1e-2}
    search_space = {"width": [32, 64, 128], "hidden": [32, 64, 128], "dropout": Span(0.1, 0.6)}

    width: int = bounded(64, 1, 4096)
    hidden: int = bounded(64, 1, 4096)
    dropout: float = bounded(0.3, 0, 0.99)

    def build(self, catalogue: Catalogue) -> Model:
        return GRU4Rec(self, catalogue)


class GRU4Rec(Network):
    def __init__(self, config: GRU4RecConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.items = embedding(catalogue.items, config.width, std=0.1)
        self.dropout = Dropout(config.dropout)
        self.gru = nn.GRU(config.width, config.hidden, batch_first=True)
        self.output = nn.Linear(config.hidden, config.width)

    def forward(self, batch: Batch) -> DotScorer:
        states, _ = self.gru(self.dropout(self.items(batch.item)))
        return DotScorer(self.output(self.dropout(states)), self.items.weight)
