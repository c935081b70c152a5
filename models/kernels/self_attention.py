"""Attention within each of B windows of L slots (a slot holds one event)."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .shapes import needs_fixed_shapes


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: float,
    *,
    causal: bool,
    real: Tensor | None = None,
) -> Tensor:
    """Attention over [B, heads, L, ·]. The plain version is `F.scaled_dot_product_attention`.

    On a CPU in bfloat16, that fused kernel is several times as slow as two matrix products.

    Args:
        real: [B, L] the only keys that are seen, for attention that is not `causal`.
    """
    if real is not None:
        return F.scaled_dot_product_attention(query, key, value, real[:, None, None], scale=scale)
    if not query.is_cpu or query.dtype != torch.bfloat16:
        return F.scaled_dot_product_attention(query, key, value, is_causal=causal, scale=scale)
    later = query.new_full((query.shape[2],) * 2, -torch.inf if causal else 0).triu_(1)
    logits = later.baddbmm(query.flatten(0, 1), key.flatten(0, 1).mT, alpha=scale)
    return (logits.softmax(-1) @ value.flatten(0, 1)).view(value.shape)


def pair_logits(
    score: Callable[..., Tensor], visible: Tensor, rows: Sequence[Tensor], columns: Sequence[Tensor]
) -> Tensor:
    """[B, L, L] `score` of each `visible` pair of slots. The logits of other pairs mean nothing.

    `score` is given the pair's vectors from each of `rows` [B, L, ·], then from each of `columns`.
    """
    if needs_fixed_shapes(visible.device):  # the plain version, which scores every pair
        return score(*(x.unsqueeze(2) for x in rows), *(x.unsqueeze(1) for x in columns))
    window, row, column = visible.nonzero(as_tuple=True)
    sides = (rows, window * visible.shape[1] + row), (columns, window * visible.shape[1] + column)
    logits = score(*(x.flatten(0, 1).index_select(0, at) for side, at in sides for x in side))
    return logits.new_zeros(visible.shape).masked_scatter(visible, logits)
