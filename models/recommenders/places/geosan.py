"""GeoSAN: "Geography-Aware Sequential Location Recommendation" (KDD 2020).

Shapes: B windows, each of L slots (a slot holds one event), V places, M candidates.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core import Need, Span, bounded
from ...data import Batch, Catalogue, Floats, Ints, required
from ...kernels import Dropout
from ...scoring import AttentiveScorer, DotScorer, Scorer
from ..base import Model, Network, NetworkConfig, SelfAttention, causal, embedding

_TILES_AT_ONCE = 1 << 15  # CUDA's attention takes a batch of at most 65,535
_LEVEL, _GRAM = 17, 6
# The decoder's attention logits are held within this of the first slot's, so exp² stays finite.
_LOGIT_RANGE = 20.0


@dataclass(frozen=True, kw_only=True)
class GeoSANConfig(NetworkConfig):
    """A causal Transformer over places, each joined with an encoding of its map tile.

    Attributes:
        width: The width of a place's vector, and of its tile's. The encoder is twice as wide.
        decoder: Whether each candidate attends over the window before it is scored.
    """

    name = "geosan"
    search_space = {"width": [25, 50, 100], "blocks": [1, 2, 3], "dropout": Span(0.1, 0.6)}

    width: int = bounded(50, 1, 2048)
    blocks: int = bounded(2, 1, 64)
    tile_blocks: int = bounded(2, 1, 64)
    dropout: float = bounded(0.3, 0, 0.99)
    decoder: bool = False

    @property
    def has_vectors(self) -> bool:
        return not self.decoder

    def needs(self) -> set[Need]:
        return {"coordinates"}

    def build(self, catalogue: Catalogue) -> Model:
        return GeoSAN(self, catalogue)


def quadkeys(coordinates: Floats) -> Ints:
    """[V, 17] the base-4 digits of each place's Web-Mercator tile, most significant first.

    Places without a position share the tile in a corner of the map, where no real one lies.
    """
    coordinates = np.nan_to_num(coordinates, nan=-180.0)
    sine = np.sin(np.deg2rad(coordinates[:, 0].clip(-85.05, 85.05)))
    unit = np.stack([(coordinates[:, 1] + 180) / 360, 0.5 - np.arctanh(sine) / (2 * np.pi)])
    tiles = (unit * 2**_LEVEL).astype(np.int64).clip(0, 2**_LEVEL - 1)
    x, y = (tiles[..., None] >> np.arange(_LEVEL)[::-1]) & 1
    return np.asarray(x + 2 * y)


class GeoSAN(Network):
    def __init__(self, config: GeoSANConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        degrees = required(catalogue.facets.places).degrees
        keys, tile = np.unique(quadkeys(degrees), axis=0, return_inverse=True)
        grams = np.lib.stride_tricks.sliding_window_view(keys, _GRAM, 1) @ 4 ** np.arange(_GRAM)
        # Each distinct tile's 6-grams.
        self.grams = nn.Buffer(torch.tensor(grams), persistent=False)
        self.tile = nn.Buffer(torch.tensor(tile), persistent=False)  # each place's row of `grams`
        width = config.width
        self.waves = nn.Buffer(_sinusoids(config.window, 2 * width), persistent=False)
        self.places = embedding(catalogue.items, width)
        self.gram_table = embedding(4**_GRAM, width)
        self.gram_positions = embedding(grams.shape[1], width)
        tile_blocks = [_Block(width, 0, causal=False) for _ in range(config.tile_blocks)]
        # The tile's half of a vector starts as small as the place's half, so as not to drown it.
        nn.init.constant_(tile_blocks[-1].norms[1].get_parameter("weight"), 0.1)
        self.geography = nn.Sequential(*tile_blocks)
        self.encoder = nn.Sequential(
            Dropout(config.dropout),
            *(_Block(2 * width, config.dropout, causal=True) for _ in range(config.blocks)),
        )
        self.decoder_norm = nn.LayerNorm(2 * width) if config.decoder else None

    def forward(self, batch: Batch) -> Scorer:
        gain = self.places.embedding_dim**0.5
        grams = self.gram_table(self.grams) * gain + self.gram_positions.weight
        tiles = torch.cat([self.geography(some).mean(1) for some in grams.split(_TILES_AT_ONCE)])
        table = torch.cat([self.places.weight * gain, F.embedding(self.tile, tiles)], -1)
        inputs = F.embedding(batch.item, table) * table.shape[1] ** 0.5
        states = self.encoder(inputs + self.waves[: inputs.shape[1]])
        if self.decoder_norm is None:
            return DotScorer(states, table)
        return _Decoder(states, table, self.decoder_norm)


class _Block(nn.Module):
    """A post-norm Transformer layer with one head."""

    def __init__(self, width: int, dropout: float, *, causal: bool) -> None:
        super().__init__()
        self.attend = SelfAttention(width, 1, causal=causal)
        self.transform = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        self.norms = nn.ModuleList([nn.LayerNorm(width), nn.LayerNorm(width)])
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        for branch, norm in zip((self.attend, self.transform), self.norms, strict=True):
            x = norm(x + self.dropout(branch(x)))
        return x


@dataclass(frozen=True)
class _Decoder(AttentiveScorer):
    """s_t(v) = x_v · LayerNorm(h_t + Σ_{i≤t} softmax_i(x_v · h_i / √D) h_i)."""

    states: Tensor
    table: Tensor
    norm: nn.LayerNorm

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.states), self.states.shape[1], len(self.table)

    def cut(self, window: int, length: int) -> Self:
        return replace(self, states=self.states[window : window + 1, :length])

    def candidates(self, items: Tensor) -> Tensor:
        vectors = F.embedding(items, self.table)
        weights = self._affinity(vectors.flatten(1, 2)).mT.unflatten(1, items.shape[1:])
        weights = weights * causal(items).unsqueeze(1)
        context = torch.einsum("btki,bid->btkd", weights / weights.sum(-1, True), self.states)
        scores: Tensor = (vectors * self.norm(self.states.unsqueeze(2) + context)).sum(-1)
        return scores

    def at_every_slot(self, items: Tensor) -> Tensor:
        """As `candidates`, but takes the context's norm from the Gram matrix to save memory."""
        vectors = F.embedding(items.unsqueeze(0), self.table)
        weights = self._affinity(vectors)
        total = weights.cumsum(1)
        centred = self.states - self.states.mean(-1, keepdim=True)
        squares = centred.square().sum(-1, keepdim=True)
        cross = (centred @ centred.mT).tril() @ weights
        context = (weights * (2 * cross - weights * squares)).cumsum(1) / total.square()
        variance = (squares + 2 * cross / total + context).clamp(min=0) / centred.shape[-1]
        match = centred @ (vectors * self.norm.weight).mT
        spread = torch.sqrt(variance + self.norm.eps)
        scores = (match + (weights * match).cumsum(1) / total) / spread
        return torch.add(scores, (vectors @ self.norm.bias).unsqueeze(1))

    def _affinity(self, vectors: Tensor) -> Tensor:
        """[B, L, M] unnormalised attention. The first slot, which all see, sets its scale."""
        logits = (self.states @ vectors.mT).float().div(vectors.shape[-1] ** 0.5)
        return (logits - logits[:, :1]).clamp(-_LOGIT_RANGE, _LOGIT_RANGE).exp()


def _sinusoids(length: int, width: int) -> Tensor:
    angles = torch.arange(length).unsqueeze(1) / 10_000 ** (torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
