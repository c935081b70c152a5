"""Sums over many columns of fixed features, whose time on a CPU goes on moving memory."""

from typing import Any

import torch
from torch import Tensor

_IN_CACHE = 8192


def add_weighted(scores: Tensor, weights: Tensor, columns: list[Tensor]) -> Tensor:
    """`scores` [..., K] + Σ_c `weights`[..., c] · `columns`[c]. That sum is the plain version."""
    return _Weighted.apply(scores, weights, *columns)  # type: ignore[no-untyped-call, no-any-return]


class _Weighted(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, weights: Tensor, *columns: Tensor) -> Tensor:
        ctx.columns, ctx.shape = columns, weights.shape
        scores = scores.addcmul(weights[..., :1], columns[0])
        for number in range(1, len(columns)):
            scores.addcmul_(weights[..., number, None], columns[number])
        return scores

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        grad, product = grads[0], torch.empty_like(grads[0])
        weights = grad.new_zeros(ctx.shape)
        for number, column in enumerate(ctx.columns):
            weights[..., number] = torch.mul(grad, column, out=product).sum(-1)
        return grad, weights, *(None for _ in ctx.columns)


def small_network(inputs: Tensor, weight: Tensor, out: Tensor) -> Tensor:
    """[E] `out` [H] · relu(`weight` [H, C] · x), for each row x of the fixed `inputs` [E, C]."""
    if not inputs.is_cpu:  # the plain version
        return ((inputs @ weight.T).relu() @ out).float()
    with torch.autocast("cpu", enabled=False):
        return _OneOutput.apply(inputs, weight, out)  # type: ignore[no-untyped-call, no-any-return]


class _OneOutput(torch.autograd.Function):
    """Works in blocks, and never makes the hidden layer's gradient [E, H] whole.

    With M = (grad ∘ active)ᵀ inputs, the weight's gradient is out ∘ M, and out's is Σ weight ∘ M.
    """

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, out: Tensor) -> Tensor:
        scores, kept = [], []
        for block in inputs.split(_IN_CACHE):
            hidden = (block @ weight.T).relu_()
            scores.append(hidden @ out)
            if any(ctx.needs_input_grad):
                kept.append(hidden)
        ctx.save_for_backward(inputs, weight, out, *kept)
        return torch.cat(scores)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, out, *kept = ctx.saved_tensors
        summed = torch.zeros_like(weight)
        blocks = inputs.split(_IN_CACHE), grads[0].split(_IN_CACHE), kept
        for block, grad, hidden in zip(*blocks, strict=True):
            active = hidden.sign().mul_(grad.unsqueeze(1)).T
            summed.addmm_(active, block)
        return None, out.unsqueeze(1) * summed, (weight * summed).sum(1)
