"""Layers that several encoders share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Dropout(nn.Module):
    """Dropout that cuts four 16-bit draws from each random word.

    torch's own draws one number per element, which on a CPU costs as much as the layers around it.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        dropped = round(rate * 2**16)
        self.threshold = dropped - 2**15
        self.scale = 2**16 / (2**16 - dropped)

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or self.scale == 1:
            return x
        words = torch.empty(-(-x.numel() // 4), dtype=torch.int64, device=x.device)
        draws = words.random_(-(2**63), None).view(torch.int16)[: x.numel()].view(x.shape)
        return x * draws.float().ge_(self.threshold).mul_(self.scale).to(x.dtype)


class SelfAttention(nn.Module):
    """Multi-head attention over [B, L, width]. If `causal`, a slot sees no later one."""

    def __init__(self, width: int, heads: int, *, causal: bool = True) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.project(x).unflatten(-1, (3, self.heads, -1)).unbind(2)
        mixed = F.scaled_dot_product_attention(
            query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2), is_causal=self.causal
        )
        merged: Tensor = self.merge(mixed.transpose(1, 2).flatten(2))
        return merged


def embedding(rows: int, width: int, std: float = 0.02) -> nn.Embedding:
    """A table that starts small, so that first logits are near zero."""
    table = nn.Embedding(rows, width)
    nn.init.normal_(table.weight, std=std)
    return table
