"""The full softmax of a dot-product model, without ever holding all the logits.

The plain version is `F.cross_entropy(query @ table.T, positives, reduction="sum")`.
"""

from typing import Any

import torch
from torch import Tensor

# A CPU block is small enough to stay in cache; a GPU's is as large as memory comfortably allows.
_CPU_BLOCK_BYTES = 512  # for each item
_GPU_BLOCK_CELLS = 1 << 27
_LEAST_PROBABILITY = 1e-30


def softmax_loss(query: Tensor, table: Tensor, positives: Tensor, mask: Tensor) -> Tensor:
    """Σ −ln softmax(`query` [N, D] · `table`ᵀ)[positive] over the rows where `mask` [N] holds."""
    mixed = torch.is_autocast_enabled("cpu" if query.is_cpu else "cuda")
    dtype = torch.bfloat16 if mixed else torch.float32
    block = max(_GPU_BLOCK_CELLS // len(table), 1)
    if query.is_cpu:
        # Only a captured step needs fixed shapes. Here padding can simply be left out.
        real = mask.nonzero().squeeze(1)
        query, positives, mask = query.index_select(0, real), positives[real], mask[real]
        block = min(block, _CPU_BLOCK_BYTES // dtype.itemsize)
    inputs = (query.float(), table.float(), positives, mask, block, dtype)
    return _BlockSoftmax.apply(*inputs)  # type: ignore[no-untyped-call, no-any-return]


class _BlockSoftmax(torch.autograd.Function):
    """Computes the loss and its gradients together, while a block's logits are at hand."""

    @staticmethod
    def forward(
        ctx: Any,
        query: Tensor,
        table: Tensor,
        positives: Tensor,
        mask: Tensor,
        block: int,
        dtype: torch.dtype,
    ) -> Tensor:
        weight = mask.unsqueeze(1).to(query.dtype)
        weighted = query * weight
        expected, table_grad = torch.empty_like(query), torch.zeros_like(table)
        losses = torch.empty_like(weight)
        # The products' factors, converted once for all blocks.
        queries, items, scaled = query.to(dtype), table.to(dtype), weighted.to(dtype)
        for start in range(0, len(query), block):
            rows = slice(start, start + block)
            logits, labels = queries[rows] @ items.T, positives[rows, None]
            probs = logits.softmax(1)
            hits = probs.gather(1, labels)
            # A CPU can afford to check for underflow, and saves a pass if there is none.
            plain = query.is_cpu and hits.min() > _LEAST_PROBABILITY
            losses[rows] = -(hits.log() if plain else logits.log_softmax(1).gather(1, labels))
            expected[rows] = probs @ items
            if dtype == table_grad.dtype:
                table_grad.addmm_(probs.T, scaled[rows])
            else:
                table_grad += probs.T @ scaled[rows]
        chosen = table.index_select(0, positives)
        table_grad.index_add_(0, positives, weighted, alpha=-1)
        ctx.save_for_backward((expected - chosen) * weight, table_grad)
        return (losses * weight).sum()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        query_grad, table_grad = ctx.saved_tensors
        return query_grad * grads[0], table_grad * grads[0], None, None, None, None
