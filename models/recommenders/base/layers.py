"""Layers that several encoders share.

Shapes: B windows, each of L slots (a slot holds one event), D the width of a vector.
"""

import torch
from torch import Tensor, nn

from ...core import SettingError, require_size
from ...kernels import Trimmed, attention, rows_of

_SMALLER = "Lower the model's width, or raise filter.core."


class SelfAttention(nn.Module):
    """Multi-head attention over [B, L, width]. If `causal`, a slot sees no later one."""

    def __init__(self, width: int, heads: int, *, causal: bool = True) -> None:
        super().__init__()
        self.heads, self.causal = heads, causal
        self.project = nn.Linear(width, 3 * width)
        self.merge = nn.Linear(width, width)

    def forward(
        self, x: Tensor, real: Tensor | None = None, *, trimmed: Trimmed | None = None
    ) -> Tensor:
        """Where it is not causal, `real` [B, L] tells the slots that may be seen from padding.

        Where it is causal, `x` may instead be the slots that `trimmed` has kept.
        """
        projected = self.project(x)
        mixed = trimmed.per_group(self._mix, projected) if trimmed else self._mix(projected, real)
        merged: Tensor = self.merge(mixed)
        return merged

    def _mix(self, projected: Tensor, real: Tensor | None = None) -> Tensor:
        """[B, L, D] the heads' outputs, from each slot's queries, keys and values [B, L, 3·D]."""
        parts = projected.unflatten(-1, (3, self.heads, -1)).unbind(2)
        query, key, value = (part.transpose(1, 2) for part in parts)
        mixed = attention(query, key, value, query.shape[-1] ** -0.5, causal=self.causal, real=real)
        return mixed.transpose(1, 2).flatten(2)


def require_heads(width: int, heads: int) -> None:
    if width % heads:
        raise SettingError(f"width ({width}) must be a multiple of heads ({heads}).")


def embedding(rows: int, width: int, std: float = 0.02) -> nn.Embedding:
    """An embedding table with small initial weights, so that the first logits are near zero."""
    require_size("An embedding table", rows, width, _SMALLER)
    table = _Embedding(rows, width)
    nn.init.normal_(table.weight, std=std)
    return table


class _Embedding(nn.Embedding):
    def forward(self, input: Tensor) -> Tensor:
        return rows_of(self.weight, input)


class UserEmbedding(nn.Module):
    """One vector for each user. Someone who was not in training gets the mean of them all."""

    def __init__(self, users: int, width: int, std: float = 0.02, mean: float = 0.0) -> None:
        super().__init__()
        require_size("A table of users", users, width, _SMALLER)
        self.weight = nn.Parameter(torch.randn(users, width) * std + mean)

    def forward(self, user: Tensor) -> Tensor:
        """[B, 1, width] from `user` [B], ready to broadcast over slots."""
        vectors = rows_of(self.weight, user.clamp(min=0))
        if not self.training:
            vectors = torch.where(user.unsqueeze(1) < 0, self.weight.mean(0), vectors)
        return vectors.unsqueeze(1)


def causal(slots: Tensor) -> Tensor:
    """[L, L] true where slot t (a row) may see slot j (a column), for a tensor [B, L, ...]."""
    length = slots.shape[1]
    return torch.ones(length, length, dtype=torch.bool, device=slots.device).tril()


def attend(logits: Tensor, visible: Tensor, values: Tensor) -> Tensor:
    """[B, L, D] the softmax-weighted mean of the `visible` `values`, or zero if there are none.

    `logits` and `visible` broadcast to [B, L, L].
    """
    return (torch.where(visible, logits, -1e30).softmax(-1) * visible) @ values


def mean_of(visible: Tensor, values: Tensor) -> Tensor:
    """[B, L, D] each slot's mean of the `values` that are `visible` [B, L, L] to it."""
    return visible.to(values.dtype) @ values / visible.sum(-1, keepdim=True)
