"""eSASRec (Tikhonovich et al., RecSys 2025): SASRec's objective, with LiGR's gated blocks."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, nn

from ...core import bounded
from ...data import Catalogue
from ...kernels import Dropout, Trimmed
from ..base import Model, NextEvents, SelfAttention
from .sasrec import SAMPLED_SOFTMAX, SASRec, SASRecConfig


@dataclass(frozen=True, kw_only=True)
class ESASRecConfig(SASRecConfig):
    """SASRec with a sigmoid gate on each branch, SwiGLU layers and a sampled softmax."""

    name = "esasrec"
    way = NextEvents(sampler="familiar", sampler_settings=SAMPLED_SOFTMAX | {"negatives": 256})

    dropout: float = bounded(0.2, 0, 0.99)

    def build(self, catalogue: Catalogue) -> Model:
        return SASRec(self, catalogue, _GatedBlock)


class _GatedBlock(nn.Module):
    """x + σ(W x) ⊙ F(LayerNorm(x)), with attention as F, and then with a SwiGLU layer."""

    def __init__(self, config: SASRecConfig) -> None:
        super().__init__()
        width = config.width
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.gates = nn.ModuleList(nn.Linear(width, width) for _ in range(2))
        self.branches = nn.ModuleList(
            [SelfAttention(width, config.heads), _SwiGLU(width, config.feed_forward)]
        )
        self.dropout = Dropout(config.dropout)

    def forward(self, x: Tensor, trimmed: Trimmed | None = None) -> Tensor:
        attention, transform = self.branches
        x = self._gated(0, x, attention(self.norms[0](x), trimmed=trimmed))
        return self._gated(1, x, transform(self.norms[1](x)))

    def _gated(self, branch: int, x: Tensor, update: Tensor) -> Tensor:
        out: Tensor = x + self.gates[branch](x).sigmoid() * self.dropout(update)
        return out


class _SwiGLU(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate = nn.Linear(width, hidden, bias=False)
        self.up = nn.Linear(width, hidden, bias=False)
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        out: Tensor = self.down(F.silu(self.gate(x)) * self.up(x))
        return out
