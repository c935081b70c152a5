"""What one pass over the graph gives: a vector for every node, in one or more views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from ...kernels import Nodes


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
