"""`habit`'s weights, and the scorer that they make of a batch.

Shapes: B windows, each of L slots (a slot holds one event), Q of those slots.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from ....data import Atlas, Batch, Catalogue, Log
from ....scoring import DotScorer, Scorer, SingleReader
from ...base import Learner, embedding
from ...sequential import transformer
from .crowd import Crowd
from .discovery import Discovery
from .likeness import Parts
from .recent import Recent
from .returns import Returns
from .scorer import HabitScorer, Heads
from .single import HabitReader
from .state import CONTEXT, STATE, State

if TYPE_CHECKING:
    from .config import HabitConfig

# Without a Transformer, a window only lets slots share work. Short ones mix more users in a step.
_SHORT_WINDOW = 32
_HOURS, _DAYS, _GAPS = 24, 7, 16


class Habit(Learner):
    def __init__(self, config: "HabitConfig", catalogue: Catalogue, untimed: float = 0.0) -> None:
        super().__init__(catalogue)
        self.config, self.untimed = config, untimed
        self.timed = config.clock or config.rhythm
        placed = catalogue.facets.places is not None
        distance = config.distance and placed
        sequential = not placed if config.transformer is None else config.transformer
        self.window = config.window if sequential else min(config.window, _SHORT_WINDOW)
        self.crowd = Crowd(catalogue, config.neighbours, trends=config.trends)
        self.state = State(catalogue.category if config.categories else None)
        parts = Parts(config.transitions, config.clock, config.rhythm, distance)
        sizes = config.kernels, config.hidden, CONTEXT, STATE
        self.returns = Returns(parts, *sizes) if config.visits else None
        used = {
            "popularity": config.popularity,
            "distance": distance,
            "haunts": distance,
            "neighbours": config.neighbours > 0,
            "outings": config.neighbours > 0,
            "trends": config.trends,
            "hours": config.trends,
            "category": config.categories and catalogue.category is not None,
            "earlier": config.visits,
        }
        self.discovery = Discovery(catalogue, used, STATE)
        self.sequence = _Sequence(config, catalogue) if sequential else None

    def fit(self, train: Log) -> None:
        super().fit(train)
        self.crowd.fit(train, popularity=self.config.popularity)
        self.discovery.fit(train)
        if self.sequence and train.repeats:
            self.sequence.weight.fill_(self.config.transformer_weight)

    def encode(self, batch: Batch) -> Scorer:
        recent = Recent(batch, self.config.memory, self._used_atlas(), self.untimed * self.training)
        # Where nothing is recommended twice, the user's own items need no scores of their own.
        returns = self.returns if batch.timeline.log.repeats else None
        heads = Heads(self.crowd, self.state, returns, self.discovery)
        dot = self.sequence(recent) if self.sequence else None
        return HabitScorer(heads, recent, dot, self.timed, self.config.blend)

    def single_reader(self) -> SingleReader | None:
        if self.sequence or type(self).encode is not Habit.encode:  # as a subclass may score
            return None
        heads, config = Heads(self.crowd, self.state, self.returns, self.discovery), self.config
        return HabitReader(
            heads,
            self._used_atlas(),
            targets=self.catalogue.target_items,
            memory=config.memory,
            timed=self.timed,
            blend=config.blend,
        )

    def _used_atlas(self) -> Atlas | None:
        return self.atlas() if self.discovery.used["distance"] else None


class _Sequence(nn.Module):
    """`sasrec`, which also reads categories, times and the wait until the request."""

    def __init__(self, config: "HabitConfig", catalogue: Catalogue) -> None:
        super().__init__()
        self.clock, category = config.clock, None
        self.items = embedding(catalogue.items, config.width)
        self.positions = embedding(config.window, config.width)
        self.layers = transformer(config)
        self.weight = nn.Buffer(torch.tensor(1.0))
        if config.categories and catalogue.category is not None:
            category = nn.Buffer(torch.tensor(catalogue.category), persistent=False)
            self.categories = embedding(int(catalogue.category.max()) + 1, config.width)
        self.category = category
        if config.clock:
            self.moments = embedding(_HOURS + _DAYS + 2 * _GAPS, config.width)

    def forward(self, recent: Recent) -> DotScorer:
        batch = recent.batch
        inputs = self.items(batch.item) + self.positions.weight[: recent.length]
        if self.category is not None:
            inputs = inputs + self.categories(self.category[batch.item])
        timed = self.clock and "time" in batch.timeline.columns
        if timed:
            day, gap = batch.hour // _HOURS, _bucket(recent.latest(recent.gap))
            moments = torch.stack([batch.hour % _HOURS, _HOURS + day, _HOURS + _DAYS + gap], -1)
            inputs = inputs + self.moments(moments).sum(2)
        states = self.layers(inputs)
        if timed:  # after the layers, so that no slot sees another's request
            wait = self.moments(_HOURS + _DAYS + _GAPS + _bucket(recent.wait))
            states = states * (1 + 10 * wait * recent.told.unsqueeze(2))
        return DotScorer(states * self.weight, self.items.weight)


def _bucket(log_minutes: Tensor) -> Tensor:
    return (log_minutes * 1.1).long().clamp_(max=_GAPS - 1)
