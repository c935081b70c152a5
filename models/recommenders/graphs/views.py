"""What one pass over the graph gives: a vector for every node, in one or more views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from ...kernels import softmax_loss

_NEVER = -1e4  # a logit that a softmax does not notice


@dataclass(frozen=True)
class Nodes:
    """A batch's users or its positives: `index` [B], and which are the `first` of their kind."""

    index: Tensor
    first: Tensor

    @classmethod
    def distinct(cls, index: Tensor, real: Tensor) -> "Nodes":
        ordered = index.where(real, -1).sort().values
        first = ordered != F.pad(ordered[:-1], (1, 0), value=-1)
        if index.is_cpu and first.any():  # only a captured step needs fixed shapes
            ordered, first = ordered[first], first[first]
        return cls(ordered.clamp(min=0), first)


@dataclass(frozen=True)
class Views:
    """A pass's results.

    Attributes:
        ranked: Tables [N, D] that each take the ranking loss. The score is the sum of theirs.
        extra: The model's further loss, as a mean, from the batch's users and its items.
    """

    ranked: Sequence[Tensor]
    extra: Callable[[Sequence[Nodes]], Tensor | float] = field(default=lambda _: 0.0)


def layers(start: Tensor, count: int, step: Callable[[int, Tensor], Tensor]) -> list[Tensor]:
    """`start`, and `count` layers, each the `step` of its number from 0 and the layer before."""
    found = [start]
    for number in range(count):
        found.append(step(number, found[-1]))
    return found


def mean(tables: Sequence[Tensor]) -> Tensor:
    return sum(tables[1:], tables[0]) / len(tables)


def info_nce(anchor: Tensor, other: Tensor, sides: Sequence[Nodes], temperature: float) -> Tensor:
    """−mean_a ln softmax_b(cos(anchor_a, other_b) / τ)[a] over each side's nodes, summed."""
    return torch.stack([_one_side(anchor, other, nodes, temperature) for nodes in sides]).sum()


def _one_side(anchor: Tensor, other: Tensor, nodes: Nodes, temperature: float) -> Tensor:
    query, table = (F.normalize(each.index_select(0, nodes.index)) for each in (anchor, other))
    query = query / temperature
    if not (query.is_cpu and nodes.first.all()):
        query = F.pad(query, (0, 1), value=1.0)
        table = torch.cat([table, _NEVER * ~nodes.first.unsqueeze(1)], 1)
    own = torch.arange(len(query), device=query.device)
    return softmax_loss(query, table, own, nodes.first) / nodes.first.sum().clamp(min=1)
