"""Training a causal Transformer on a CPU without most of its batch's padding.

The plain version is the same layers on the padded batch. Shapes: B windows, each of L slots (a slot
holds one event), N slots that are kept, D the width of a vector.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .shapes import needs_fixed_shapes

# One more group of windows costs about as much time as this many slots.
_SLOTS_PER_GROUP = 192


class Trimmed(NamedTuple):
    """A batch's windows in groups of like length, each group cut to its longest window.

    Attributes:
        slots: [N] the kept slots, group after group. Slot t of window b has the number b·L + t.
        groups: Each group's number of windows, and their length.
    """

    slots: Tensor
    groups: list[tuple[int, int]]

    @classmethod
    def of(cls, real: Tensor) -> "Trimmed | None":
        """For the slots that are `real` [B, L], or None where the padded batch must be used."""
        width = real.shape[1]
        if needs_fixed_shapes(real.device):
            return None
        lengths, windows = real.sum(1).clamp_(min=1).sort(descending=True, stable=True)
        groups: list[tuple[int, int]] = []
        for number, length in enumerate(lengths.tolist()):
            if not groups or (groups[-1][1] - length) * (len(real) - number) >= _SLOTS_PER_GROUP:
                groups.append((0, length))
            groups[-1] = groups[-1][0] + 1, groups[-1][1]
        starts = (windows * width).unsqueeze(1).split([count for count, _ in groups])
        slots = (x + torch.arange(length) for x, (_, length) in zip(starts, groups, strict=True))
        return cls(torch.cat([each.flatten() for each in slots]), groups)

    def cut(self, padded: Tensor) -> Tensor:
        """[N, D] the kept slots of `padded` [B, L, D]."""
        return padded.flatten(0, 1).index_select(0, self.slots)

    def padded(self, kept: Tensor, windows: int, width: int) -> Tensor:
        """[B, L, D] from `kept` [N, D], with zeros at the other slots."""
        whole = kept.new_zeros(windows * width, kept.shape[1])
        return whole.index_copy_(0, self.slots, kept).view(windows, width, -1)

    def per_group(self, layer: Callable[[Tensor], Tensor], kept: Tensor) -> Tensor:
        """[N, ·] the output of a `layer` that takes [windows, length, ·], for `kept` [N, ·]."""
        parts = kept.split([count * length for count, length in self.groups])
        groups = (part.unflatten(0, shape) for part, shape in zip(parts, self.groups, strict=True))
        return torch.cat([layer(group).flatten(0, 1) for group in groups])
