"""The explicit path: sets embedded beside items and positions (EEL), then attention (PBS-TPE).

Shapes: B windows, each of L slots (a slot holds one event), K behaviours, d the width of a vector.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ....kernels import Dropout
from ...base import UserEmbedding, causal
from .parts import FeedForward, norm, projection


def hamming(sets: Tensor) -> Tensor:
    """[B, L, L] in how many behaviours two of `sets` [B, L, K] differ: |a| + |b| − 2 a·b."""
    sizes = sets.sum(-1, keepdim=True)
    return (sizes + sizes.mT - 2 * sets @ sets.mT).long()


def _causal_softmax(logits: Tensor) -> Tensor:
    return logits.masked_fill(~causal(logits), -torch.inf).softmax(-1)


class HammingAttention(nn.Module):
    """The paper's H: attention by the Hamming distance between sets, with logits for each user."""

    def __init__(self, users: int, kinds: int, width: int) -> None:
        super().__init__()
        self.scale = width**-0.5
        self.logits = UserEmbedding(users, kinds + 1, std=(2 / (kinds + 2)) ** 0.5)

    def forward(self, user: Tensor, sets: Tensor) -> Tensor:
        """[B, L, L] attention weights, from `user` [B] and `sets` [B, L, K]."""
        logits = (self.logits(user) * self.scale).expand(-1, sets.shape[1], -1)
        return _causal_softmax(logits.gather(-1, hamming(sets)))


class _Side(nn.Module):
    """One half of the dual-coupled attention (DCBA): Drop(A + H) · X W_V, not renormalised."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.query = nn.Sequential(norm(width), projection(width))
        self.key, self.value = projection(width, bias=False), projection(width)
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, by_distance: Tensor | float) -> Tensor:
        weights = _causal_softmax(self.query(x) @ self.key(x).mT * x.shape[-1] ** -0.5)
        mixed: Tensor = self.dropout(weights + by_distance) @ self.value(x)
        return mixed


class ExplicitPath(nn.Module):
    def __init__(
        self, sides: Sequence[str], width: int, dropout: float, attention_dropout: float
    ) -> None:
        super().__init__()
        self.sides = nn.ModuleDict({side: _Side(width, attention_dropout) for side in sides})
        self.dropout, self.merge = Dropout(dropout), projection(width)
        self.finish = nn.Sequential(FeedForward(width, dropout), norm(width))

    def forward(
        self, items: Tensor, positions: Tensor, sets: Tensor, by_distance: Tensor | float
    ) -> Tensor:
        """[B, L, d] states, from the paper's embeddings E, P and B and its attention H."""
        inputs = {"item": items + sets, "position": positions + sets}
        mixed = sum(side(inputs[name], by_distance) for name, side in self.sides.items())
        residual = self.dropout(items + positions + sets) + sets
        states: Tensor = self.finish(self.merge(mixed) + residual)
        return states
