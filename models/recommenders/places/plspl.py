"""PLSPL: "Personalized Long- and Short-term Preference Learning for Next POI Recommendation"."""

from dataclasses import dataclass

import torch
from torch import nn

from ...core import Need, Span, bounded
from ...data import Batch, Catalogue
from ...kernels import Dropout
from ...scoring import DotScorer
from ..base import Model, Network, UserEmbedding, attend, causal, embedding
from .categories import CategoryConfig, categories

_HOUR_WIDTH, _WEEKDAY_WIDTH = 20, 7


@dataclass(frozen=True, kw_only=True)
class PLSPLConfig(CategoryConfig):
    """Two LSTMs, over places and over categories, mixed per user with attention over the past."""

    name = "plspl"
    search_space = {"hidden": [64, 128, 256], "dropout": Span(0.1, 0.6)}

    place_width: int = bounded(300, 1, 4096)
    category_width: int = bounded(100, 1, 4096)
    user_width: int = bounded(50, 1, 4096)
    hidden: int = bounded(128, 1, 4096)
    dropout: float = bounded(0.3, 0, 0.99)

    def needs(self) -> set[Need]:
        return {"times"}

    def build(self, catalogue: Catalogue) -> Model:
        return PLSPL(self, catalogue)


class PLSPL(Network):
    """s = β F₁(a) + γ F₂(b) + (1 − β − γ) F₃(l), with the three affine maps F as one table.

    a and b are the LSTMs' states, l is the long-term preference, and β and γ are learnt per user.
    """

    def __init__(self, config: PLSPLConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.category = nn.Buffer(categories(catalogue))
        self.places = embedding(catalogue.items, config.place_width, std=1)
        self.kinds = embedding(int(self.category.max()) + 1, config.category_width, std=1)
        self.users = UserEmbedding(catalogue.users, config.user_width, std=1)
        self.hours = embedding(24, _HOUR_WIDTH, std=1)
        self.weekdays = embedding(7, _WEEKDAY_WIDTH, std=1)
        context = config.user_width + _HOUR_WIDTH
        self.place_lstm = nn.LSTM(config.place_width + context, config.hidden, batch_first=True)
        self.kind_lstm = nn.LSTM(config.category_width + context, config.hidden, batch_first=True)
        event = config.place_width + config.category_width + _HOUR_WIDTH + _WEEKDAY_WIDTH
        self.key = nn.Linear(event, config.user_width)
        self.mix = UserEmbedding(catalogue.users, 2, std=0, mean=0.25)
        self.dropout = Dropout(config.dropout)
        self.output = embedding(catalogue.items, 2 * config.hidden + event + 3)

    def forward(self, batch: Batch) -> DotScorer:
        place, kind = self.places(batch.item), self.kinds(self.category[batch.item])
        hour, weekday = self.hours(batch.hour % 24), self.weekdays(batch.hour // 24)
        user = self.users(batch.user).expand(-1, place.shape[1], -1)
        by_place, _ = self.place_lstm(torch.cat([place, user, hour], -1))
        by_kind, _ = self.kind_lstm(torch.cat([kind, user, hour], -1))
        events = torch.cat([place, kind, hour, weekday], -1)
        relevance = (self.key(events).relu() * user).sum(-1)
        long_term = attend(relevance.unsqueeze(1), causal(events), events)
        beta, gamma = self.mix(batch.user).expand(-1, place.shape[1], -1).split(1, -1)
        delta = 1 - beta - gamma
        states = self.dropout(torch.cat([beta * by_place, gamma * by_kind, delta * long_term], -1))
        return DotScorer(torch.cat([states, beta, gamma, delta], -1), self.output.weight)
