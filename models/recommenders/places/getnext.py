"""GETNext (Yang, Liu and Zhao, SIGIR 2022): a Transformer over a map of everyone's moves.

Shapes: B windows, each of L slots (a slot holds one event), V places, K candidates.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core import Need, Span, bounded, require_size
from ...data import Batch, Catalogue, Log, Targets
from ...scoring import DotScorer, Scorer, per_slot
from ..base import Model, Network, NextEvents, UserEmbedding, embedding, require_heads
from ..sequential import SASRecConfig, transformer
from .categories import CategoryConfig
from .flow_map import SLOPE, FlowMap


@dataclass(frozen=True, kw_only=True)
class GETNextConfig(CategoryConfig):
    """A Transformer over users, places, categories and hours, plus attention on everyone's moves.

    Attributes:
        width: That of a place's vector and of a user's. A category's and an hour's have a quarter
            of it, and the Transformer reads all four side by side.
        destinations: For how many of the moves from each place their share counts in the score.
        time_weight: The weight of the squared error of the next event's time of day.
        category_weight: The weight of the cross-entropy of its category.
    """

    name = "getnext"
    way = NextEvents()
    has_vectors = False
    search_space = {"width": [32, 64, 128], "blocks": [1, 2], "dropout": Span(0.1, 0.6)}

    window: int = bounded(20, 1, 1024)
    width: int = bounded(64, 4, 2048)
    blocks: int = bounded(2, 1, 64)
    heads: int = bounded(2, 1)
    feed_forward: int = bounded(256, 1, 16_384)
    dropout: float = bounded(0.3, 0, 0.99)
    destinations: int = bounded(32, 1, 1024)
    time_weight: float = bounded(10.0, 0)
    category_weight: float = bounded(1.0, 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_heads(self.state_width, self.heads)

    @property
    def state_width(self) -> int:
        return 2 * (self.width + self.width // 4)

    def needs(self) -> set[Need]:
        return {"times", "coordinates"}

    def uses_positions(self, offered: set[Need]) -> bool:
        return True

    def build(self, catalogue: Catalogue) -> Model:
        return GETNext(self, catalogue)


class GETNext(Network):
    def __init__(self, config: GETNextConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.config, width, narrow = config, config.width, config.width // 4
        self.flow_map = FlowMap(catalogue, width, config.destinations, config.dropout)
        self.users = UserEmbedding(catalogue.users, width, std=0.5)
        self.categories = embedding(self.flow_map.kinds, narrow, std=0.5)
        self.time2vec = nn.Linear(1, narrow)
        nn.init.normal_(self.time2vec.weight, std=4.0)  # so that its waves differ within a day
        self.who_where = nn.Linear(2 * width, 2 * width)
        self.when_what = nn.Linear(2 * narrow, 2 * narrow)
        state = config.state_width
        self.positions = embedding(config.window, state)
        sizes = {name: getattr(config, name) for name in ("blocks", "heads", "feed_forward")}
        self.layers = transformer(SASRecConfig(width=state, dropout=config.dropout, **sizes))
        self.next_place = embedding(catalogue.items, state + 1)  # the last column is a bias
        self.next_category = nn.Linear(state, self.flow_map.kinds)
        self.next_time = nn.Linear(state, 1)

    def fit(self, train: Log) -> None:
        super().fit(train)
        self.flow_map.fit(train)

    def forward(self, batch: Batch) -> Scorer:
        vectors, as_origin, as_end = self.flow_map()
        item, places = batch.item, F.embedding(batch.item, vectors)
        angles = self.time2vec(time_of_day(batch.hour).unsqueeze(-1))
        time = torch.cat([angles[..., :1], angles[..., 1:].sin()], -1)
        pairs = (
            self.who_where(torch.cat([self.users(batch.user).expand_as(places), places], -1)),
            self.when_what(torch.cat([time, self.categories(self.flow_map.category[item])], -1)),
        )
        inputs = F.leaky_relu(torch.cat(pairs, -1), SLOPE)
        states = self.layers(inputs + self.positions.weight[: item.shape[1]])
        decoded = DotScorer(F.pad(states, (0, 1), value=1.0), self.next_place.weight)
        return _Adjusted(self, states, decoded, item, _at(as_origin, item), as_end)


def time_of_day(hour: Tensor) -> Tensor:
    """From an hour of the week to the share of its day that has passed."""
    return hour % 24 / 24


def _at(numbers: Tensor, places: Tensor) -> Tensor:
    return numbers.gather(0, places.flatten()).view(places.shape)


@dataclass(frozen=True)
class _Adjusted(Scorer):
    """The Transformer's logits plus Φ(i, j) = LeakyReLU(φ₁(i) + φ₂(j)) · (1 + flow from i to j)."""

    model: GETNext
    states: Tensor
    decoded: DotScorer
    last: Tensor  # [B, L] each slot's place, i
    as_origin: Tensor  # [B, L] φ₁(i)
    as_end: Tensor  # [V] φ₂

    def catalogue(self, slots: Tensor) -> Tensor:
        flow_map, last, places = self.model.flow_map, self.last.flatten()[slots], len(self.as_end)
        attention = F.leaky_relu(self.as_origin.flatten()[slots, None] + self.as_end, SLOPE)
        ends = flow_map.destinations[last].clamp(max=places - 1)  # a filler's share is 0
        origins = self.as_origin.flatten()[slots, None]
        extra = F.leaky_relu(origins + _at(self.as_end, ends), SLOPE) * flow_map.shares[last]
        return (self.decoded.catalogue(slots) + attention).scatter_add_(1, ends, extra)

    def candidates(self, items: Tensor) -> Tensor:
        return self.decoded.candidates(items) + self._attention(items)

    def shared(self, items: Tensor) -> Tensor:
        return self.decoded.shared(items) + self._attention(items.unsqueeze(1))

    def pool(self, items: Tensor) -> Tensor:
        by_slot = per_slot(items, self.last.shape[1]).unsqueeze(0)
        return self.decoded.pool(items) + self._attention(by_slot)

    def softmax_loss(self, targets: Targets) -> Tensor:
        remedy = "Lower training.batch_size, or use a sampler such as familiar."
        require_size("getnext's full softmax", targets.item.numel(), len(self.as_end), remedy)
        logits = self.catalogue(torch.arange(targets.item.numel(), device=self.last.device))
        rivals = logits[:, targets.competitors].float()
        losses = F.cross_entropy(rivals, targets.numbers(), reduction="none")
        return (losses * targets.mask.flatten()).sum()

    def penalty(self, targets: Targets, negatives: Tensor | None) -> Tensor:
        model, hour = self.model, targets.batch.timeline.columns["hour"][targets.rows]
        late = model.next_time(self.states)[..., 0].float() - time_of_day(hour)
        logits, category = model.next_category(self.states).float(), model.flow_map.category
        wrong = F.cross_entropy(logits.mT, category[targets.item], reduction="none")
        each = model.config.time_weight * late.square() + model.config.category_weight * wrong
        total: Tensor = (each * targets.mask).sum()
        return total

    def _attention(self, items: Tensor) -> Tensor:
        """[B, L, K] Φ from each slot's place to `items`, which broadcast to that shape."""
        flow_map, attention = (
            self.model.flow_map,
            self.as_origin[..., None] + _at(self.as_end, items),
        )
        ends, wanted = flow_map.destinations[self.last], items.expand_as(attention).contiguous()
        found = torch.searchsorted(ends, wanted).clamp_(max=ends.shape[-1] - 1)
        flow = flow_map.shares[self.last].gather(-1, found) * (ends.gather(-1, found) == wanted)
        return F.leaky_relu(attention, SLOPE) * (1 + flow)
