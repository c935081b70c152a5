"""InfoNCE between two views of a graph's nodes, over the distinct nodes of a batch.

The plain version is `F.cross_entropy` of the cosines between the rows `index.unique()`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .softmax import softmax_loss

_NEVER = -1e4  # a logit that a softmax does not notice


@dataclass(frozen=True)
class Nodes:
    """A batch's users or items as a sorted `index`. The mask `first` leaves out the duplicates."""

    index: Tensor
    first: Tensor

    @classmethod
    def distinct(cls, index: Tensor, real: Tensor) -> "Nodes":
        ordered = index.where(real, -1).sort().values
        first = ordered != F.pad(ordered[:-1], (1, 0), value=-1)
        if index.is_cpu and first.any():  # only a captured step needs fixed shapes
            ordered, first = ordered[first], first[first]
        return cls(ordered.clamp(min=0), first)


def info_nce(anchor: Tensor, other: Tensor, sides: Sequence[Nodes], temperature: float) -> Tensor:
    """−mean_a ln softmax_b(cos(anchor_a, other_b) / τ)[a], summed over the `sides` of the graph."""
    return torch.stack([_one_side(anchor, other, nodes, temperature) for nodes in sides]).sum()


def _one_side(anchor: Tensor, other: Tensor, nodes: Nodes, temperature: float) -> Tensor:
    query, table = (F.normalize(each.index_select(0, nodes.index)) for each in (anchor, other))
    query = query / temperature
    if not (query.is_cpu and nodes.first.all()):
        # One more column gives every duplicate the logit `_NEVER`.
        query = F.pad(query, (0, 1), value=1.0)
        table = torch.cat([table, _NEVER * ~nodes.first.unsqueeze(1)], 1)
    diagonal = torch.arange(len(query), device=query.device)
    return softmax_loss(query, table, diagonal, nodes.first) / nodes.first.sum().clamp(min=1)
