"""What one pass over the graph gives: a vector for every node, in one or more views."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from torch import Tensor

from ...kernels import Nodes


@dataclass(frozen=True)
class Views:
    """The results of one pass.

    Attributes:
        ranked: Tables of node vectors that each take the ranking loss. Their scores are summed.
        extra: Computes the model's extra loss, as a mean, from the batch's users and its items.
    """

    ranked: Sequence[Tensor]
    extra: Callable[[Sequence[Nodes]], Tensor | float] = field(default=lambda _: 0.0)


def layers(start: Tensor, count: int, step: Callable[[int, Tensor], Tensor]) -> list[Tensor]:
    """`start`, and then `count` layers. Layer n + 1 is `step`(n, layer n)."""
    found = [start]
    for number in range(count):
        found.append(step(number, found[-1]))
    return found


def mean(tables: Sequence[Tensor]) -> Tensor:
    return sum(tables[1:], tables[0]) / len(tables)
