"""`habit`: a sequence encoder whose scores also use distance, time and the user's own visits.

Shapes: B windows, each of L slots (a slot holds one event), V items, E (slot, visited item) cells.
"""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from .....core import Need, bounded
from .....data import Batch, Catalogue, Log, Timeline
from .....kernels import small_network
from .....scoring import DotScorer, Scorer
from ....base import Model, Network, NextEvents, embedding
from ....sequential import SASRecConfig, transformer
from .habits import COLUMNS, Habits
from .scorer import REACHES, HabitScorer, WithCategories, log_distances
from .tabulated import Features, tabulated

_HOURS, _DAYS, _GAPS = 24, 7, 16
_TERMS = 1 + sum(map(len, REACHES))  # of every item's score: popularity, then the log distances
# Adam moves every weight by about the same step. The few weights outside the encoder have much
# further to go, and would still be on their way when it overfits. So they are stored this much
# smaller, and multiplied by it when they are used.
_GAIN = 5.0
_LOG_SCALE = 1 / 8  # brings a log distance to the size of the other terms


@dataclass(frozen=True, kw_only=True)
class ReleasedHabitConfig(SASRecConfig):
    """A small network ranks the user's own items, and a Transformer ranks all the others.

    The Transformer's state also says how likely a return is, and how much an item's popularity
    and distance count just now. A part that the data cannot serve is left out.

    Attributes:
        visits: Whether there is that small network. It sees how often and how lately the user
            was at the item, over their whole history.
        transitions: It also sees how often the item followed the current one.
        clock: It also sees times, and the encoder reads the hour and the gap since the last event.
        rhythm: It also sees at what times of the day and the week the user was at the item, how
            often in the last days and weeks, and whether such visits opened an outing.
        distance: Every item is scored by its distances from the last and the favourite one.
        popularity: Every item is scored by its number of visitors in training.
        categories: Every item is scored by its category, and the encoder reads them.
        hidden: The small network's width.
        transformer_weight: Where the log has repeats, the factor on the Transformer's score. It has
            only the first visits to learn from there, and a small factor delays its overfitting.
        blend: The share of the Transformer's score that is added to a visited item's.
    """

    name = "habit"
    version = 2
    aliases = {"sway": "transformer_weight"}
    way = NextEvents(sampler="familiar", joint=True)
    has_vectors = False
    training_defaults = {"averaging": 0.8, "learning_rate": 0.004}

    dropout: float = bounded(0.5, 0, 0.99)
    visits: bool = True
    transitions: bool = True
    clock: bool = True
    rhythm: bool = True
    distance: bool = True
    popularity: bool = True
    categories: bool = True
    hidden: int = bounded(64, 1, 1024)
    transformer_weight: float = bounded(0.25, 0, 100)
    blend: float = bounded(0.0, 0, 1)

    @property
    def variant(self) -> str | None:
        return "as in 0.1.0"

    def uses_positions(self, offered: set[Need]) -> bool:
        return self.distance

    def build(self, catalogue: Catalogue) -> Model:
        return Habit(self, catalogue)


class Habit(Network):
    stored_names = {
        "log_visitors": "fame",
        "transformer_weight": "sway",
        "term_weights": "leaning",
        "term_bias": "usual_leaning",
    }

    def __init__(self, config: ReleasedHabitConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.config, width = config, config.width
        self.items = embedding(catalogue.items, width)
        self.positions = embedding(config.window, width)
        self.layers = transformer(config)
        points, origins, category = None, None, None
        if config.distance and (places := catalogue.facets.places):
            points = nn.Buffer(places.vectors().T.contiguous(), persistent=False)
            origins = nn.Buffer(places.vectors(as_origins=True).T.contiguous(), persistent=False)
        if config.categories and catalogue.category is not None:
            category = nn.Buffer(torch.tensor(catalogue.category), persistent=False)
            self.categories = embedding(int(category.max()) + 1, width)
            if config.clock:
                self.hours = embedding(_HOURS, width)
        # The items' unit vectors [3, V], as the ends and as the starts of a distance.
        self.places, self.origins, self.category = points, origins, category
        self.log_visitors = nn.Buffer(torch.zeros(catalogue.items))
        self.transformer_weight = nn.Buffer(torch.tensor(1.0))
        if config.clock:
            self.moments = embedding(_HOURS + _DAYS + _GAPS, width)
        # From a slot's state to its weights of the terms, and last to its bias for a return.
        self.term_weights = nn.Parameter(torch.zeros(width, _TERMS + 1))
        self.term_bias = nn.Parameter(torch.zeros(_TERMS + 1))
        features = sum(size for part, size in COLUMNS.items() if getattr(config, part))
        scales = torch.tensor([1] + [_LOG_SCALE] * (_TERMS - 1) + [1] * features)
        self.scales = nn.Buffer(scales, persistent=False)  # of the small network's inputs
        if config.visits:  # the small network. Stored files know its first layer as `own`
            self.own = nn.Linear(_TERMS + features, config.hidden)
            self.out = nn.Linear(config.hidden, 1, bias=False)
            nn.init.zeros_(self.own.bias)

    def fit(self, train: Log) -> None:
        super().fit(train)
        if train.repeats:
            self.transformer_weight.fill_(self.config.transformer_weight)
        if self.config.popularity:
            self.log_visitors.copy_(torch.tensor(train.visitors()).log1p() / 2)

    def forward(self, batch: Batch) -> Scorer:
        states = self.layers(self._inputs(batch))
        weights = (states @ self.term_weights).float() + _GAIN * self.term_bias
        anchors = torch.stack([batch.item, Habits.of(batch.timeline).favourite[batch.rows]])
        visited = partial(self._visited_scores, batch, weights[..., _TERMS].flatten())
        dot: Scorer = DotScorer(states * self.transformer_weight, self.items.weight)
        if self.category is not None:
            dot = WithCategories(dot, self._category_scorer(batch, self.category), self.category)
        return HabitScorer(
            dot,
            batch,
            weights[..., :_TERMS] * self.scales[:_TERMS],
            self.log_visitors,
            self.places,
            None if self.origins is None else self.origins[:, anchors],
            visited if self.config.visits else None,
            self.config.blend,
        )

    def _category_scorer(self, batch: Batch, category: Tensor) -> Scorer:
        """Scores a category against the mean of those so far. A Transformer would overfit."""
        kinds = self.categories(category[batch.item])
        seen = torch.arange(1, kinds.shape[1] + 1, device=kinds.device).unsqueeze(1)
        query = _GAIN * kinds.cumsum(1) / seen
        if self._timed(batch.timeline):
            query = query + self.hours(batch.hour % _HOURS)
        return DotScorer(query, self.categories.weight)

    def _timed(self, timeline: Timeline) -> bool:
        return self.config.clock and "time" in timeline.columns

    def _inputs(self, batch: Batch) -> Tensor:
        item = batch.item
        inputs: Tensor = self.items(item) + self.positions.weight[: item.shape[1]]
        if self.category is not None:
            inputs = inputs + self.categories(self.category[item])
        if self._timed(batch.timeline):
            hour, day = batch.hour % _HOURS, batch.hour // _HOURS
            gap = Habits.of(batch.timeline).gap[batch.rows].mul(1.5).long().clamp(max=_GAPS - 1)
            moments = torch.stack([hour, _HOURS + day, _HOURS + _DAYS + gap], -1)
            inputs = inputs + self.moments(moments).sum(2)
        return inputs

    def _visited_scores(
        self, batch: Batch, return_bias: Tensor, slot: Tensor, pair: Tensor, item: Tensor
    ) -> Tensor:
        """[E] the score of each visited `item` at its `slot`, with that slot's `return_bias`."""
        timeline = batch.timeline
        features: Features = partial(self._features, timeline)
        if self.training:
            width = len(self.scales) + 1
            timeline.cached(self, partial(tabulated, features, width, timeline))
        row = batch.rows.flatten().index_select(0, slot)
        inputs = timeline.cached(self, lambda: features)(row, pair, item)
        weight = torch.cat([self.scales * self.own.weight, self.own.bias.unsqueeze(1)], 1)
        scores = small_network(inputs, _GAIN * weight, _GAIN * self.out.weight[0])
        return scores + return_bias.index_select(0, slot)

    def _features(self, timeline: Timeline, row: Tensor, pair: Tensor, item: Tensor) -> Tensor:
        """[E, ·] the small network's inputs, zero where the log cannot give them, and a 1."""
        columns = [self.log_visitors.index_select(0, item)]
        zero = torch.zeros_like(columns[0])
        if self.places is None or self.origins is None:
            columns += [zero] * (_TERMS - 1)
        else:
            last, favourite = timeline.columns["item"][row], Habits.of(timeline).favourite[row]
            anchors = self.origins[:, torch.stack([last, favourite])]
            columns += log_distances(anchors, self.places.index_select(1, item))
        columns += Habits.of(timeline).features(
            pair,
            row,
            transitions=self.config.transitions,
            clock=self._timed(timeline),
            rhythm=self.config.rhythm and "time" in timeline.columns,
        )
        return torch.stack([*columns, *[zero] * (len(self.scales) - len(columns)), zero + 1]).T
