"""Flashback (Yang, Fankhauser, Rosso and Cudré-Mauroux, IJCAI 2020).

Shapes: B windows, each of L slots (a slot holds one event).
"""

from dataclasses import dataclass
from math import tau
from typing import Literal

import torch
from torch import Tensor, nn

from ...core import Around, Need, Span, bounded
from ...data import DAY, Batch, Catalogue, pairwise_km
from ...kernels import Dropout
from ...scoring import DotScorer
from ..base import Model, Network, NetworkConfig, NextEvents, UserEmbedding, embedding

_CELLS = {"rnn": nn.RNN, "gru": nn.GRU, "lstm": nn.LSTM}


@dataclass(frozen=True, kw_only=True)
class FlashbackConfig(NetworkConfig):
    """A recurrent network's past states, weighted by their nearness in space and time of day.

    Attributes:
        decay_per_day: α, the rate at which a state's weight falls with its age.
        decay_per_km: β, the rate at which it falls with its distance from the last place.
    """

    name = "flashback"
    way = NextEvents(allows_bfloat16=False)
    training_defaults = {"learning_rate": 1e-2}
    search_space = {
        "width": [16, 32, 64, 128],
        "dropout": Span(0, 0.6),
        "decay_per_day": Around(10),
        "decay_per_km": Around(10),
    }

    width: int = bounded(64, 1, 4096)
    cell: Literal["rnn", "gru", "lstm"] = "rnn"
    dropout: float = bounded(0.3, 0, 0.99)
    decay_per_day: float = bounded(0.1, 0)
    decay_per_km: float = bounded(1.0, 0)

    def needs(self) -> set[Need]:
        return {"times", "coordinates"}

    def build(self, catalogue: Catalogue) -> Model:
        return Flashback(self, catalogue)


class Flashback(Network):
    def __init__(self, config: FlashbackConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.config, width = config, config.width
        self.points = nn.Buffer(catalogue.points(), persistent=False)
        self.places = embedding(catalogue.items, width, std=0.1)
        self.users = UserEmbedding(catalogue.users, width, std=0.1)
        self.recurrent = _CELLS[config.cell](width, width, batch_first=True)
        self.dropout = Dropout(config.dropout)
        self.output = embedding(catalogue.items, 2 * width + 1)  # the last column is a bias

    def forward(self, batch: Batch) -> DotScorer:
        states, _ = self.recurrent(self.dropout(self.places(batch.item)))
        recalled = self._weights(batch) @ states
        query = self.dropout(torch.cat([recalled, self.users(batch.user).expand_as(states)], -1))
        return DotScorer(
            torch.cat([query, torch.ones_like(query[..., :1])], -1), self.output.weight
        )

    def _weights(self, batch: Batch) -> Tensor:
        """[B, L, L] w = hvc(2π ΔT) · exp(−α ΔT − β ΔD), with ΔT in days. Each row sums to 1."""
        here, config = self.points[batch.item], self.config
        seconds = (batch.time.unsqueeze(2) - batch.time.unsqueeze(1)).clamp_(min=0)
        periodic = ((seconds % DAY * (tau / DAY)).cos() + 1) / 2
        decay = config.decay_per_day / DAY * seconds + config.decay_per_km * pairwise_km(here, here)
        weights = (periodic * decay.neg_().exp_()).tril()
        return weights / weights.sum(-1, keepdim=True)
