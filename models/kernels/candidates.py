"""Dot products of N queries with K table rows each. The plain version is `_gathered`."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .tables import is_sparse
from .top_k import sorted_items

_BLOCK_CELLS = 1 << 18


def candidate_logits(query: Tensor, table: Tensor, items: Tensor) -> Tensor:
    """[N, K] query[n] · table[items[n, k]], from `query` [N, D] and `table` [V, D]."""
    if not query.is_cpu:
        return _gathered(query, table, items)
    query, table = query.float().contiguous(), table.float().contiguous()
    return _InCache.apply(query, table, items)  # type: ignore[no-untyped-call, no-any-return]


def _gathered(query: Tensor, table: Tensor, items: Tensor) -> Tensor:
    return (F.embedding(items, table) * query.unsqueeze(1)).sum(-1)


class _InCache(torch.autograd.Function):
    """Works in blocks and never holds [N, K, D], which a CPU would spend most of its time moving.

    Both gradients are weighted sums of rows, and `embedding_bag` forms those without a copy.
    """

    @staticmethod
    def forward(ctx: Any, query: Tensor, table: Tensor, items: Tensor) -> Tensor:
        ctx.save_for_backward(query, table, items)
        ctx.sparse = is_sparse(table)
        block = max(_BLOCK_CELLS // (items.shape[1] * query.shape[1]), 1)
        blocks = zip(query.split(block), items.split(block), strict=True)
        products = (F.embedding(chosen, table).mul_(rows.unsqueeze(1)) for rows, chosen in blocks)
        return torch.cat([each.sum(-1) for each in products])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        query, table, items = (saved.detach() for saved in ctx.saved_tensors)
        grad = grads[0].contiguous()
        query_grad = F.embedding_bag(items, table, mode="sum", per_sample_weights=grad)
        ordered, order = sorted_items(items.flatten())
        rows = ordered.unique_consecutive() if ctx.sparse else torch.arange(len(table))
        starts = torch.searchsorted(ordered, rows)
        queries, weights = order // items.shape[1], grad.take(order)
        table_grad = F.embedding_bag(queries, query, starts, mode="sum", per_sample_weights=weights)
        if ctx.sparse:
            table_grad = torch.sparse_coo_tensor(
                rows.unsqueeze(0), table_grad, table.shape, check_invariants=False
            )
        return query_grad, table_grad, None
