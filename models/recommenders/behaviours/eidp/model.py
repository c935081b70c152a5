"""EIDP's settings, its embeddings, and the joint prediction.

Shapes: B windows, each of L slots (a slot holds one event), K behaviours, d the width of a vector.
"""

from dataclasses import dataclass
from math import ceil, log
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from ....core import Span, bounded
from ....data import Batch, Catalogue, Log
from ....kernels import Dropout
from ....scoring import DotScorer
from ...base import Model, Network, UserEmbedding, embedding, require_heads
from ..sets import NextSet, SetsConfig, flags
from .explicit import ExplicitPath, HammingAttention
from .implicit import Fusion, ViewAttention, ViewEncoder, emphasis


@dataclass(frozen=True, kw_only=True)
class EIDPConfig(SetsConfig):
    """Two Transformers over behaviour sets: one embeds each set, one has a view per behaviour.

    Attributes:
        blocks: How many blocks each view's encoder has.
        heads: How many attention heads each of those blocks has.
        attention: `probsparse` keeps `sparsity` · ⌈ln window⌉ of a full window's rows active.
        side_dropout: The dropout on the explicit path's attention weights.
        fusion_dropout: The dropout on the views' weights.
        paths: Which of the two paths make the prediction.
        sides: What the explicit path couples the sets with.
        plain: The explicit path sees no sets: the paper's plain TPE.
        single: Each set is cut to its strongest behaviour, which is its last.
        fusion: What weighs the views. Attention from the `next` set's embedding (CBAF), from its
            `personal` one, or from the current `item` and position; their `mean`; or the mean of
            those that the next set has (`weighted`).
    """

    name = "eidp"
    search_space = {"width": [32, 64, 128], "blocks": [1, 2], "dropout": Span(0.2, 0.7)}

    width: int = bounded(64, 1, 4096)
    blocks: int = bounded(2, 1, 64)
    heads: int = bounded(4, 1)
    attention: Literal["dense", "probsparse"] = "dense"
    sparsity: int = bounded(8, 1)
    dropout: float = bounded(0.5, 0, 0.99)
    side_dropout: float = bounded(0.5, 0, 0.99)
    fusion_dropout: float = bounded(0.5, 0, 0.99)
    paths: Literal["both", "explicit", "implicit"] = "both"
    sides: Literal["both", "item", "position"] = "both"
    plain: bool = False
    single: bool = False
    fusion: Literal["next", "personal", "item", "mean", "weighted"] = "next"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_heads(self.width, self.heads)

    @property
    def takes_request(self) -> bool:
        return super().takes_request and self.paths != "explicit"

    @property
    def draws_maps(self) -> bool:
        return self.paths == "both" and not self.plain

    @property
    def budget(self) -> int:
        """How many of a full window's rows are active."""
        sparse = self.sparsity * ceil(log(self.window))
        return self.window if self.attention == "dense" else min(max(sparse, 1), self.window)

    def build(self, catalogue: Catalogue) -> Model:
        return EIDP(self, catalogue)


@dataclass(frozen=True, kw_only=True)
class EIDPOracleConfig(EIDPConfig):
    """eidp as in its paper: told the held-out event's true behaviours."""

    name = "eidp-oracle"
    oracle = True


class _Events(NamedTuple):
    """A batch in the paper's terms.

    Attributes:
        items: E [B, L, d].
        positions: P [L, d].
        sets: b [B, L, K].
        factors: F [B, 1, K], what each behaviour means to the user.
    """

    items: Tensor
    positions: Tensor
    sets: Tensor
    factors: Tensor

    def shares(self, sets: Tensor) -> Tensor:
        """The personalised encoding w [B, L, K]. An absent behaviour keeps some weight."""
        return (self.factors * sets).softmax(-1)


class EIDP(Network):
    def __init__(self, config: EIDPConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.config, self.kinds = config, catalogue.behaviours
        width, dropout = config.width, config.dropout
        self.next_set = NextSet(config, catalogue)
        self.items = embedding(catalogue.items, width)
        self.positions, self.behaviours = (
            embedding(rows, width, std=(2 / (rows + width)) ** 0.5)
            for rows in (config.window, self.next_set.size)
        )
        # At 0 every set would have the same encoding, until each user's own rows had moved it.
        self.factors = UserEmbedding(catalogue.users, self.kinds, mean=1.0)
        if config.paths != "implicit":
            sides = ["item", "position"] if config.sides == "both" else [config.sides]
            self.explicit = ExplicitPath(sides, width, dropout, config.side_dropout)
            if not config.plain:
                self.hamming = HammingAttention(catalogue.users, self.kinds, width)
        if config.paths != "explicit":
            sizes = config.blocks, width, config.heads, dropout, config.budget, config.window
            self.dropout = Dropout(dropout)
            self.encoders = nn.ModuleList(ViewEncoder(*sizes) for _ in range(self.kinds))
            self.fuse = Fusion(width, dropout, config.fusion_dropout)
            if config.fusion not in ("mean", "weighted"):
                self.view_attention = ViewAttention(width)

    def fit(self, train: Log) -> None:
        super().fit(train)
        self.next_set.fit(train)

    def forward(self, batch: Batch) -> DotScorer:
        states = [states for states, _ in self._paths(batch)]
        return DotScorer(torch.stack(states).mean(0), self.items.weight)

    def attention_maps(self, batch: Batch) -> dict[str, Tensor]:
        return {name: weights for _, maps in self._paths(batch) for name, weights in maps.items()}

    def _paths(self, batch: Batch) -> list[tuple[Tensor, dict[str, Tensor]]]:
        events = _Events(
            self.items(batch.item) * self.config.width**0.5,
            self.positions.weight[: batch.rows.shape[1]],
            self._reduced(flags(batch.behaviour, self.kinds)),
            self.factors(batch.user),
        )
        paths = {"explicit": self._explicit, "implicit": self._implicit}
        return [paths[name](batch, events) for name in paths if self.config.paths in (name, "both")]

    def _explicit(self, batch: Batch, events: _Events) -> tuple[Tensor, dict[str, Tensor]]:
        items, positions = events.items, events.positions
        if self.config.plain:
            return self.explicit(items, positions, torch.zeros_like(items), 0.0), {}
        by_distance = self.hamming(batch.user, events.sets)
        sets = self._embedded(events.shares(events.sets))
        return self.explicit(items, positions, sets, by_distance), {"events": by_distance}

    def _implicit(self, batch: Batch, events: _Events) -> tuple[Tensor, dict[str, Tensor]]:
        x = self.dropout(events.items + events.positions)
        scales = emphasis(events.shares(events.sets), events.sets).split(1, -1)
        views = torch.stack([f(x * m) for f, m in zip(self.encoders, scales, strict=True)], 2)
        told = self.next_set(batch)
        named = self._reduced(told[..., : self.kinds])
        wanted = self._embedded(torch.cat([named, told[..., self.kinds :]], -1))
        match self.config.fusion:
            case "next":
                weights = self.view_attention(wanted, views)
            case "personal":
                weights = self.view_attention(self._embedded(events.shares(named)), views)
            case "item":
                weights = self.view_attention(events.items + events.positions, views)
            case "mean":
                weights = torch.full_like(named, 1 / self.kinds)
            case "weighted":
                weights = (named + 1e-6) / (named + 1e-6).sum(-1, keepdim=True)
        return self.fuse(weights, views, wanted), {"behaviours": weights}

    def _embedded(self, weights: Tensor) -> Tensor:
        return weights @ self.behaviours.weight[: weights.shape[-1]]

    def _reduced(self, sets: Tensor) -> Tensor:
        """With the setting `single`, only the strongest behaviour of each of `sets`."""
        return sets * (sets.flip(-1).cumsum(-1).flip(-1) == 1) if self.config.single else sets
