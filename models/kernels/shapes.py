"""Work whose size depends on the data.

A CPU reads a tensor's values and skips the cells that do not count. A step on a GPU is captured as
a graph, so its shapes must stay fixed: it computes every cell, and masks those that do not count.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..core import require_size

_FEWER = "Lower training.batch_size, or use a sampler with fewer candidates, such as familiar."
_TENSORS_PER_CELL = 16


def needs_fixed_shapes(device: torch.device) -> bool:
    return device.type != "cpu"


def count_or_bound(count: Tensor, bound: int) -> int:
    """The value of `count` where it may be read, and otherwise a `bound` that it never exceeds."""
    return bound if needs_fixed_shapes(count.device) else int(count)


def block_cells(device: torch.device) -> int:
    """How many scores to compute at once: what a CPU's cache holds, or a GPU's memory."""
    return 1 << 20 if device.type == "cpu" else 1 << 26


class Cells(NamedTuple):
    """The E cells to compute, as an index [E] on each axis. `real` masks any that do not count."""

    axes: tuple[Tensor, ...]
    real: Tensor | None

    @classmethod
    def of(cls, mask: Tensor, model: str) -> "Cells":
        """At least the cells of `mask.nonzero()`. If they are too many, the error names `model`."""
        if not needs_fixed_shapes(mask.device):
            return cls(mask.nonzero(as_tuple=True), None)
        size = len(mask), mask[0].numel()
        require_size(f"{model} off a CPU", *size, _FEWER, tables=_TENSORS_PER_CELL)
        axes = (torch.arange(length, device=mask.device) for length in mask.shape)
        return cls(tuple(x.flatten() for x in torch.meshgrid(*axes, indexing="ij")), mask.flatten())

    def scatter(self, target: Tensor, index: Tensor, values: Tensor) -> Tensor:
        """A copy of `target` [N], with the real cells' `values` [E] at their `index` [E]."""
        if self.real is not None:
            values = values.where(self.real, target.index_select(0, index))
        return target.scatter(0, index, values)
