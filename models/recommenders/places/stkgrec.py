"""STKGRec: "Building and exploiting spatial-temporal knowledge graph for next POI
recommendation" (Knowledge-Based Systems, 2022).

Shapes: B windows, each of L slots (a slot holds one event), D the width of a vector.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core import Around, Need, Span, bounded
from ...data import Batch, Catalogue, Targets, distance_km, pairwise_km
from ...kernels import Dropout, count_or_bound
from ...scoring import DotScorer
from ..base import Model, Network, NetworkConfig, UserEmbedding, attend, causal, embedding, mean_of
from .transr import TransR

_SESSION_GAP_SECONDS = 86_400
_SESSION_LENGTH = 10
_TIME_SLOTS = 48
_HOUR_BUCKETS, _DISTANCE_BUCKETS = 5, 10


@dataclass(frozen=True, kw_only=True)
class STKGRecConfig(NetworkConfig):
    """GRUs and attention over sessions, on embeddings that a knowledge graph's loss shares.

    Attributes:
        graph_weight: The weight of the TransR loss. 0 turns it off.
    """

    name = "stkgrec"
    search_space = {"width": [50, 100], "dropout": Span(0.1, 0.6), "graph_weight": Around(10)}

    width: int = bounded(100, 1, 512)
    dropout: float = bounded(0.3, 0, 0.99)
    graph_weight: float = bounded(1.0, 0)

    def needs(self) -> set[Need]:
        return {"times", "coordinates"}

    def build(self, catalogue: Catalogue) -> Model:
        return STKGRec(self, catalogue)


class _Sessions(NamedTuple):
    """The sessions of a batch's check-ins. Every field is [B, L]."""

    number: Tensor
    depth: Tensor  # check-ins before this one in its session
    time_slot: Tensor  # the relation (user, time slot, place)
    arrival: Tensor  # the relation (previous place, transition, place), where depth > 0


class STKGRec(Network):
    def __init__(self, config: STKGRecConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        width, self.graph_weight = config.width, config.graph_weight
        self.points = nn.Buffer(catalogue.points(), persistent=False)
        self.places = embedding(catalogue.items, width, std=0.1)
        self.users = UserEmbedding(catalogue.users, width, std=0.1)
        self.graph = TransR(_TIME_SLOTS + _HOUR_BUCKETS * _DISTANCE_BUCKETS, width, std=0.1)
        self.in_order, self.by_distance, self.past = (nn.GRUCell(width, width) for _ in range(3))
        self.dropout = Dropout(config.dropout)
        self.output = embedding(catalogue.items, 4 * width + 1)

    def forward(self, batch: Batch) -> DotScorer:
        sessions = self._sessions(batch)
        place, user = self.places(batch.item), self.users(batch.user)
        inputs = self.dropout(place + user + self.graph.vectors(sessions.time_slot))
        arrival = self.graph.vectors(sessions.arrival) * (sessions.depth > 0).unsqueeze(-1)
        same = sessions.number.unsqueeze(2) == sessions.number.unsqueeze(1)
        so_far = same & causal(inputs)
        previous = torch.arange(-1, inputs.shape[1] - 1, device=inputs.device).expand_as(batch.rows)
        here = self.points[batch.item]
        nearest = pairwise_km(here, here).masked_fill_(~same.tril(-1), torch.inf).argmin(-1)

        state = session_gru(self.in_order, inputs, previous, sessions.depth)
        nearby = session_gru(self.by_distance, inputs, nearest, sessions.depth)
        path = user + so_far.to(arrival.dtype) @ arrival
        along_path = attend(state @ path.mT, so_far, state)

        # Only finished sessions are read below, so looking ahead inside one leaks nothing.
        departure = F.pad(arrival[:, 1:], (0, 0, 0, 1))
        keys = inputs + departure
        reread = attend((place + departure) @ keys.mT, same, keys)
        summary = mean_of(same, session_gru(self.past, reread, previous, sessions.depth))
        earlier = sessions.number.unsqueeze(2) > sessions.number.unsqueeze(1)
        one_each = earlier & (sessions.depth == 0).unsqueeze(1)
        long_term = attend(mean_of(so_far, state) @ summary.mT, one_each, summary)

        features = torch.cat([long_term, F.selu(torch.cat([state, nearby, along_path], -1))], -1)
        return DotScorer(F.pad(self.dropout(features), (0, 1), value=1), self.output.weight)

    def own_loss(self, targets: Targets) -> Tensor | float:
        """The graph's loss on the batch's triples, each against one uniform false tail."""
        if not self.graph_weight:
            return 0.0
        batch = targets.batch
        sessions, place = self._sessions(batch), self.places(batch.item)
        heads = torch.stack([self.users(batch.user).expand_as(place), place.roll(1, 1)])
        relation = torch.stack([sessions.time_slot, sessions.arrival])
        warm = batch.timeline.warm
        drawn = torch.randint_like(relation, self.catalogue.items if warm is None else len(warm))
        false = self.places(drawn if warm is None else warm[drawn])
        entities = torch.stack([heads, place.expand_as(heads), false], -2)
        real = torch.stack([batch.mask, batch.mask & (sessions.depth > 0)])
        losses = self.graph.loss(relation.flatten(), entities.flatten(0, 2))
        return self.graph_weight * (losses * real.flatten()).sum()

    def _sessions(self, batch: Batch) -> _Sessions:
        """A session ends after a gap of over 24 hours, or at 10 check-ins."""
        time, here = batch.time, self.points[batch.item]
        gap = time.diff(dim=1, prepend=time[:, :1])
        slots = torch.arange(time.shape[1], device=time.device)
        depth = (slots - (slots * (gap > _SESSION_GAP_SECONDS)).cummax(1).values) % _SESSION_LENGTH
        hours = _doublings(gap / 3600, _HOUR_BUCKETS)
        steps = _doublings(distance_km(here, here.roll(1, 1)) / 0.06, _DISTANCE_BUCKETS)
        arrival = _TIME_SLOTS + hours * _DISTANCE_BUCKETS + steps
        time_slot = batch.hour % 24 + 24 * (batch.hour >= 5 * 24)
        return _Sessions((depth == 0).cumsum(1), depth, time_slot, arrival)


def session_gru(cell: nn.GRUCell, inputs: Tensor, parent: Tensor, depth: Tensor) -> Tensor:
    """[B, L, D] states, each continued from that of an earlier slot, `parent`, of its session.

    Slots of equal `depth` are updated together, so a window takes 10 steps and not L.
    """
    windows, length, _ = inputs.shape
    parent = (parent + torch.arange(windows, device=parent.device).unsqueeze(1) * length).flatten()
    flat, depth = inputs.flatten(0, 1), depth.flatten()
    states = torch.zeros_like(flat)
    for level in range(min(_SESSION_LENGTH, length)):
        due = depth == level
        # At most one slot in level + 1 is this deep.
        count = count_or_bound(due.sum(), len(due) // (level + 1))
        rows = (~due).byte().argsort(stable=True)[:count]
        before = states.index_select(0, parent[rows].clamp(min=0)) if level else None
        update = cell(flat.index_select(0, rows), before) * due[rows].unsqueeze(1)
        states = states.index_add(0, rows, update.to(states.dtype))
    return states.view_as(inputs)


def _doublings(value: Tensor, buckets: int) -> Tensor:
    """Bucket 0 below 1, then one bucket for each doubling."""
    return (2 * value).clamp(min=1).log2().long().clamp(max=buckets - 1)
