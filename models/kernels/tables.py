"""Embedding tables whose cost in a step follows the rows that it uses, not their size."""

import torch.nn.functional as F
from torch import Tensor, nn

# Past this many rows, a CPU spends more on updating a whole table than on the rest of a step.
SPARSE_FROM = 1 << 16


def is_sparse(table: Tensor) -> bool:
    """Whether the table gets sparse gradients. A GPU updates every row at little cost."""
    return isinstance(table, nn.Parameter) and table.is_cpu and len(table) >= SPARSE_FROM


def rows_of(table: Tensor, index: Tensor) -> Tensor:
    """[..., D] the rows `index` [...] of `table`. The plain version is `table[index]`."""
    return F.embedding(index, table, sparse=is_sparse(table))
