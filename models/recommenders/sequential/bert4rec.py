"""BERT4Rec (Sun et al., CIKM 2019): a Transformer that looks both ways, and fills in hidden events.

Shapes: B windows, each of L slots (a slot holds one event), D the width of a vector.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core import Span, bounded
from ...data import Batch, Catalogue
from ...kernels import Dropout
from ...scoring import DotScorer, Scorer
from ..base import HiddenEvents, Model, Network, SelfAttention, Way, embedding
from .sasrec import SASRecConfig

_PASSES = 256  # how many requests are encoded at once


@dataclass(frozen=True, kw_only=True)
class BERT4RecConfig(SASRecConfig):
    """A Transformer that learns to fill in hidden events, and is asked for one after the last.

    Attributes:
        hidden_share: The share of a window's events that is hidden in a training step.
    """

    name = "bert4rec"
    way = HiddenEvents()
    # An epoch has only a part of the targets, and its first ones gain little.
    training_defaults = {"epochs": 300, "patience": 30}
    search_space = {**SASRecConfig.search_space, "hidden_share": Span(0.1, 0.6)}

    dropout: float = bounded(0.1, 0, 0.99)
    hidden_share: float = bounded(0.2, 0.01, 1)

    def configured_way(self) -> Way:
        return replace(self.way, share=self.hidden_share)

    def build(self, catalogue: Catalogue) -> Model:
        return BERT4Rec(self, catalogue)


class BERT4Rec(Network):
    def __init__(self, config: BERT4RecConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.items = embedding(catalogue.items, config.width)
        self.bias = nn.Parameter(torch.zeros(catalogue.items, 1))
        self.blank = nn.Parameter(torch.randn(config.width) * 0.02)  # stands for a hidden event
        self.positions = embedding(config.window + 1, config.width)  # counted from the last event
        self.inputs = nn.Sequential(nn.LayerNorm(config.width), Dropout(config.dropout))
        self.blocks = nn.ModuleList(_Block(config) for _ in range(config.blocks))
        self.output = nn.Sequential(
            nn.Linear(config.width, config.width), nn.GELU(), nn.LayerNorm(config.width)
        )

    def forward(self, batch: Batch) -> Scorer:
        table = torch.cat([self.items.weight, self.bias], 1)
        if batch.hidden is not None:
            return DotScorer(self.queries(batch.item, batch.hidden, batch.mask.sum(1)), table)
        following = _Following(self, batch.item, table)
        # With dropout on, two passes over one prefix would not agree.
        return following.vectors() if self.training else following

    def queries(self, items: Tensor, hidden: Tensor, lengths: Tensor) -> Tensor:
        """[B, L, D + 1] the query at each of `items` [B, L], of which `lengths` [B] are real."""
        slots = torch.arange(items.shape[1], device=items.device)
        from_the_end = lengths.clamp(min=1).unsqueeze(1) - 1 - slots
        x = self.blank.where(hidden.unsqueeze(-1), self.items(items))
        x = self.inputs(x + self.positions(from_the_end.clamp(min=0)))
        for block in self.blocks:
            x = block(x, from_the_end >= 0)
        return F.pad(self.output(x), (0, 1), value=1.0)


@dataclass(frozen=True)
class _Following(Scorer):
    """Scores the event after each slot. That takes a pass for each, so it is done on demand."""

    model: BERT4Rec
    items: Tensor  # [B, L]
    table: Tensor

    def queries(self, slots: Tensor) -> Tensor:
        return torch.cat([self._passes(some) for some in slots.split(_PASSES)])

    def _passes(self, slots: Tensor) -> Tensor:
        length = self.items.shape[1]
        items, blank = F.pad(self.items[slots // length], (0, 1)), slots % length + 1
        hidden = torch.arange(length + 1, device=slots.device) == blank.unsqueeze(1)
        queries = self.model.queries(items, hidden, blank + 1)
        return queries[torch.arange(len(slots), device=slots.device), blank]

    def catalogue(self, slots: Tensor) -> Tensor:
        return self.queries(slots) @ self.table.T

    @cached_property
    def _at_every_slot(self) -> DotScorer:
        slots = torch.arange(self.items.numel(), device=self.items.device)
        return DotScorer(self.queries(slots).unflatten(0, self.items.shape), self.table)

    def vectors(self) -> DotScorer:
        return self._at_every_slot

    def candidates(self, items: Tensor) -> Tensor:
        return self._at_every_slot.candidates(items)

    def shared(self, items: Tensor) -> Tensor:
        return self._at_every_slot.shared(items)

    def pool(self, items: Tensor) -> Tensor:
        return self._at_every_slot.pool(items)


class _Block(nn.Module):
    """x + F(LayerNorm(x)), with attention as F, and then with a GELU layer."""

    def __init__(self, config: BERT4RecConfig) -> None:
        super().__init__()
        self.attention = SelfAttention(config.width, config.heads, causal=False)
        self.transform = nn.Sequential(
            nn.Linear(config.width, config.feed_forward),
            nn.GELU(),
            nn.Linear(config.feed_forward, config.width),
        )
        self.norms = nn.ModuleList(nn.LayerNorm(config.width) for _ in range(2))
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        x = x + self.dropout(self.attention(self.norms[0](x), real))
        out: Tensor = x + self.dropout(self.transform(self.norms[1](x)))
        return out
