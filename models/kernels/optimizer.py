"""AdamW for large embedding tables. Its plain version is `torch.optim.AdamW`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class Moments(NamedTuple):
    """What AdamW keeps for a weight. The names are torch's, and checkpoints use them."""

    step: Tensor
    exp_avg: Tensor
    exp_avg_sq: Tensor


class LazyAdamW:
    """AdamW in which a sparse gradient updates only the rows that it names, and their moments.

    It calls torch's fused kernel directly. The first `torch.optim.Optimizer` of a process imports
    torch's compiler, which takes as long as some epochs.

    Attributes:
        rate: The learning rate. A captured step sees it change only if it is a tensor.
        moments: By a weight's number, for those that have had a gradient.
    """

    def __init__(self, weights: Iterable[Tensor], rate: float | Tensor, decay: float) -> None:
        self.weights, self.rate, self.decay = list(weights), rate, decay
        self.moments: dict[int, Moments] = {}

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    def moments_of(self, number: int) -> Moments:
        """A weight's moments, which start from zero."""
        if number not in self.moments:
            weight = self.weights[number]
            zeros = torch.zeros_like(weight), torch.zeros_like(weight)
            self.moments[number] = Moments(torch.zeros((), device=weight.device), *zeros)
        return self.moments[number]

    @torch.no_grad()
    def update(self) -> None:
        dense = []
        for number, weight in enumerate(self.weights):
            if weight.grad is None:
                continue
            if weight.grad.is_sparse:
                self._update_rows(weight, weight.grad, self.moments_of(number))
            else:
                dense.append((weight, weight.grad, *self.moments_of(number)))
        if dense:
            self._move(dense)

    def _update_rows(self, table: Tensor, sparse: Tensor, moments: Moments) -> None:
        rows, place = sparse._indices()[0].unique(return_inverse=True)
        grad = table.new_zeros(len(rows), table.shape[1]).index_add_(0, place, sparse._values())
        wholes = table, moments.exp_avg, moments.exp_avg_sq
        weight, mean, square = parts = [whole.index_select(0, rows) for whole in wholes]
        self._move([(weight, grad, moments.step, mean, square)])
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, rows, part)

    def _move(self, entries: Sequence[tuple[Tensor, ...]]) -> None:
        """Take one step for each of `entries`: a weight, its gradient, and its `Moments`."""
        weights, grads, steps, means, squares = map(list, zip(*entries, strict=True))
        adamw(
            params=weights,
            grads=grads,
            exp_avgs=means,
            exp_avg_sqs=squares,
            max_exp_avg_sqs=[],
            state_steps=steps,
            fused=True,
            capturable=weights[0].is_cuda,
            lr=self.rate,
            weight_decay=self.decay,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )
