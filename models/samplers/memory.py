"""A memory of items for each user, which several samplers keep."""

import torch
from torch import Tensor

from ..core import require_size
from ..data import Targets, Timeline

EMPTY = -1


def empty_memory(name: str, train: Timeline, size: int) -> Tensor:
    """A row of `size` items for each history, and a spare row for writes that must not count."""
    require_size(name, users := len(train.user), size, "Keep fewer for each user, or use dns.")
    return torch.full((users + 1, size), EMPTY, dtype=torch.int32)


def remember(memory: Tensor, targets: Targets, items: Tensor, keys: Tensor) -> None:
    """Replace each window's user's row with the distinct `items` that have the largest `keys`.

    Where a batch has several windows of one history, only the first one writes.
    """
    items, order = items.sort(stable=True)
    repeated = items.diff(prepend=torch.full_like(items[:, :1], EMPTY)) == 0
    keys, where = keys.gather(1, order).masked_fill_(repeated, -torch.inf).topk(memory.shape[1])
    kept = items.gather(1, where).masked_fill_(keys == -torch.inf, EMPTY)
    spare = len(memory) - 1
    rows, order = torch.where(targets.mask.any(1), targets.batch.sequence, spare).sort(stable=True)
    later = rows.diff(prepend=torch.full_like(rows[:1], EMPTY)) == 0
    memory[rows.masked_fill_(later, spare)] = kept[order].int()
    memory[spare] = EMPTY
