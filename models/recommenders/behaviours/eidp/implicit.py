"""The implicit path: a view of the history for each behaviour (L-MSAB), and their fusion (CBAF).

Shapes: B windows, each of L slots (a slot holds one event), K behaviours, d the width of a vector.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ....kernels import Dropout, attention
from ...base import causal
from .parts import FeedForward, norm, projection


def emphasis(shares: Tensor, sets: Tensor) -> Tensor:
    """UB-FEEL's M [..., K]: an event's weight in each view. Its behaviours count K-fold."""
    return shares * (1 + (sets.shape[-1] - 1) * sets)


def probsparse(logits: Tensor, budget: int, window: int) -> Tensor:
    """Causal attention weights [..., L, L] in which only the most peaked rows are a softmax.

    A row's peak is its largest logit less its mean. Of the first n rows, the nth is active if it is
    among the ⌈n · budget / window⌉ most peaked. Any other row is the mean of all so far.
    """
    length = logits.shape[-1]
    visible = causal(logits.flatten(0, -3))
    so_far = torch.arange(1, length + 1, device=logits.device)
    masked = logits.masked_fill(~visible, -torch.inf)
    peak = masked.amax(-1) - (logits * visible).sum(-1) / so_far
    sharper = ((peak.unsqueeze(-2) > peak.unsqueeze(-1)) & visible).sum(-1)
    active = sharper * window < so_far * budget
    return torch.where(active.unsqueeze(-1), masked.softmax(-1), visible / so_far.unsqueeze(-1))


class _Block(nn.Module):
    """Attention with no residual and no dropout, then the feed-forward layer."""

    def __init__(self, width: int, heads: int, dropout: float, budget: int, window: int) -> None:
        super().__init__()
        self.heads, self.budget, self.window = heads, budget, window
        self.query = nn.Sequential(norm(width), projection(width))
        self.key, self.value = projection(width, bias=False), projection(width)
        self.finish = nn.Sequential(projection(width), FeedForward(width, dropout))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (
            layer(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        scale = x.shape[-1] ** -0.5
        if self.budget < self.window:
            mixed = probsparse(query @ key.mT * scale, self.budget, self.window) @ value
        else:
            mixed = attention(query, key, value, scale, causal=True)
        states: Tensor = self.finish(mixed.transpose(1, 2).flatten(2))
        return states


class ViewEncoder(nn.Module):
    """One view's blocks, which share a norm. A `budget` of `window` is dense."""

    def __init__(
        self, blocks: int, width: int, heads: int, dropout: float, budget: int, window: int
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(
            _Block(width, heads, dropout, budget, window) for _ in range(blocks)
        )
        self.norm = norm(width)

    def forward(self, x: Tensor) -> Tensor:
        for block in self.blocks:
            x = self.norm(block(x))
        return x


class ViewAttention(nn.Module):
    """CBAF's weights a. The keys' projection is applied to the one query, not to the K views."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = projection(width), projection(width, bias=False)

    def forward(self, query: Tensor, views: Tensor) -> Tensor:
        """[B, L, K] from `query` [B, L, d] and `views` [B, L, K, d]."""
        probe: Tensor = self.query(query) @ self.key.weight * query.shape[-1] ** -0.5
        return (views * probe.unsqueeze(2)).sum(-1).softmax(-1)


class Fusion(nn.Module):
    """The rest of CBAF. Values are projected after they are summed, which is the same."""

    def __init__(self, width: int, dropout: float, weight_dropout: float) -> None:
        super().__init__()
        self.dropout = Dropout(weight_dropout)
        self.value, self.merge = projection(width), projection(width)
        self.finish = nn.Sequential(FeedForward(width, dropout), norm(width))

    def forward(self, weights: Tensor, views: Tensor, wanted: Tensor) -> Tensor:
        """[B, L, d] from `weights` [B, L, K], `views` [B, L, K, d] and γ, `wanted` [B, L, d]."""
        weights = self.dropout(weights).unsqueeze(-1)
        mixed = F.linear((weights * views).sum(2), self.value.weight)
        states: Tensor = self.finish(self.merge(mixed + weights.sum(2) * self.value.bias) + wanted)
        return states
