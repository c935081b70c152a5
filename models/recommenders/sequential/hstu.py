"""HSTU: hierarchical sequential transduction units (Zhai et al., ICML 2024).

Shapes: B windows, each of L slots (a slot holds one event), D the width of a vector.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...core import Around, Span, bounded
from ...data import Batch, Catalogue
from ...kernels import Dropout
from ...scoring import DotScorer
from ..base import (
    Model,
    Network,
    NetworkConfig,
    NextEvents,
    TimedConfig,
    embedding,
    require_heads,
)
from .sasrec import SAMPLED_SOFTMAX

# A gap of s seconds falls in the bucket ⌊ln s / 0.301⌋. The last one begins after 50 years.
_BUCKET_WIDTH, _BUCKETS = 0.301, 72


@dataclass(frozen=True, kw_only=True)
class HSTUConfig(NetworkConfig):
    """Gated attention without a softmax, biased by how far apart two events are in order and time.

    Attributes:
        temperature: An item's logit is its cosine with the user's state, divided by this.
    """

    name = "hstu"
    way = NextEvents(sampler="familiar", sampler_settings=SAMPLED_SOFTMAX | {"negatives": 128})
    search_space = {
        "width": [32, 64, 128],
        "blocks": [1, 2, 4],
        "dropout": Span(0, 0.6),
        "temperature": Around(2),
    }

    width: int = bounded(64, 1, 4096)
    blocks: int = bounded(2, 1, 64)
    heads: int = bounded(1, 1)
    dropout: float = bounded(0.2, 0, 0.99)
    temperature: float = bounded(0.05, 1e-3)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_heads(self.width, self.heads)

    def build(self, catalogue: Catalogue) -> Model:
        return HSTU(self, catalogue)


@dataclass(frozen=True, kw_only=True)
class HSTUNowConfig(HSTUConfig, TimedConfig):
    """`hstu`, whose last block measures its gaps from the time of the request.

    The authors' code measures them from the next event's time, so their figures are on this track.
    """

    name = "hstu-now"

    def build(self, catalogue: Catalogue) -> Model:
        model = HSTU(self, catalogue)
        model.lead_minutes = self.lead_minutes
        return model


class HSTU(Network):
    def __init__(self, config: HSTUConfig, catalogue: Catalogue) -> None:
        super().__init__(config, catalogue)
        self.temperature = config.temperature
        self.items = embedding(catalogue.items, config.width)
        self.positions = embedding(config.window, config.width, std=config.width**-0.5)
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(_Block(config) for _ in range(config.blocks))

    def forward(self, batch: Batch) -> DotScorer:
        inputs = self.items(batch.item)
        length, width = inputs.shape[1:]
        x = self.dropout(inputs * width**0.5 + self.positions.weight[:length])
        for block, gaps in zip(self.blocks, self._gaps(batch), strict=True):
            x = block(x, gaps)
        query = F.normalize(x.float(), dim=-1) / self.temperature
        return DotScorer(query, F.normalize(self.items.weight, dim=-1))

    def _gaps(self, batch: Batch) -> list[Tensor | None]:
        """For each block, [B, L, L] the buckets of the gaps, or None in a log without times.

        Only the last block is told the request's time. Nothing reads its states, so one slot's
        request cannot reach another slot.
        """
        if "time" not in batch.timeline.columns:
            return [None] * len(self.blocks)
        between = gap_buckets(batch.time, batch.time)
        asked = None if self.lead_minutes is None else batch.request_time
        last = between if asked is None else gap_buckets(asked, batch.time)
        return [*[between] * (len(self.blocks) - 1), last]


def gap_buckets(now: Tensor, then: Tensor) -> Tensor:
    """[B, L, L] the bucket of the time from each of `then` [B, L] (a column) to each of `now`."""
    seconds = (now.unsqueeze(2) - then.unsqueeze(1)).clamp_(min=1).float()
    return seconds.log_().div_(_BUCKET_WIDTH).clamp_(max=_BUCKETS - 1).long()


class _Block(nn.Module):
    """U, V, Q, K = SiLU(f₁(x)), A = SiLU(Q Kᵀ + bias) / window, and x + f₂(LayerNorm(A V) ⊙ U)."""

    def __init__(self, config: HSTUConfig) -> None:
        super().__init__()
        self.heads, self.window = config.heads, config.window
        self.project = nn.Linear(config.width, 4 * config.width, bias=False)
        nn.init.normal_(self.project.weight, std=0.02)
        self.merge = nn.Linear(config.width, config.width)
        self.by_steps = nn.Parameter(torch.randn(config.window) * 0.02)
        self.by_gap = nn.Parameter(torch.randn(_BUCKETS) * 0.02)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, gaps: Tensor | None) -> Tensor:
        gate, *parts = F.silu(self.project(_normalised(x))).chunk(4, -1)
        value, query, key = (p.unflatten(-1, (self.heads, -1)).transpose(1, 2) for p in parts)
        slots = torch.arange(x.shape[1], device=x.device)
        bias = _looked_up(self.by_steps, (slots.unsqueeze(1) - slots).clamp_(min=0))
        if gaps is not None:
            bias = bias + _looked_up(self.by_gap, gaps).unsqueeze(1)
        weights = F.silu(query @ key.mT + bias).tril()
        mixed = (weights @ value).transpose(1, 2).flatten(2) / self.window
        out: Tensor = x + self.merge(self.dropout(_normalised(mixed) * gate))
        return out


def _normalised(x: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=1e-6)


def _looked_up(numbers: Tensor, index: Tensor) -> Tensor:
    """`numbers[index]`, whose gradient would be several times as slow on a CPU."""
    return numbers.gather(0, index.flatten()).view(index.shape)
