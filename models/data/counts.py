"""Counts of a log that several models take: fading sums, and the items that share most users."""

from itertools import pairwise

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from .facets import Ints

FORGOTTEN = 40.0  # decay stops at e⁻⁴⁰, which counts as nothing
_BLOCK_PAIRS = 1 << 22


def decayed_sums(group: Ints, decay: np.ndarray, values: np.ndarray | float = 1.0) -> np.ndarray:
    """Running sums s = value + exp(−decay) × the last s, afresh in each `group`. Values are ≥ 0."""
    fresh = np.diff(group, prepend=-1) != 0
    clock = torch.tensor(np.where(fresh, FORGOTTEN, np.minimum(decay, FORGOTTEN))).cumsum(0)
    terms = clock + torch.tensor(values, dtype=torch.float64).log()
    return (terms.logcumsumexp(0) - clock).exp().float().numpy()


def products_up_to(left: csr_array, right: csr_array) -> Ints:
    """How many products of two entries `left @ right` takes, up to and with each of its rows."""
    return np.cumsum(left.sign() @ np.diff(right.indptr)).astype(np.int64)


def strongest(left: csr_array, right: csr_array, count: int) -> tuple[Tensor, Tensor]:
    """The columns and the values of each row's `count` largest entries of `left @ right`.

    The largest comes first, and a tie goes by column. A short row ends in zeros.
    """
    rows = left.shape[0]
    columns, values = torch.zeros(rows, count, dtype=torch.int32), torch.zeros(rows, count)
    starts = np.flatnonzero(np.diff(products_up_to(left, right) // _BLOCK_PAIRS, prepend=-1))
    for start, stop in pairwise([*starts, rows]):
        block = (left[start:stop] @ right).tocoo()
        order = np.lexsort((block.col, -block.data, block.row))
        row = block.row[order]
        place = np.arange(len(row)) - np.searchsorted(row, row)
        best = place < count
        where = (torch.tensor(row[best] + start).long(), torch.tensor(place[best]))
        columns[where] = torch.tensor(block.col[order[best]]).to(columns)
        values[where] = torch.tensor(block.data[order[best]]).to(values)
    return columns, values
