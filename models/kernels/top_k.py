"""Selecting and sorting with numpy, whose vectorised sort is the quicker one on a CPU."""

import torch
from torch import Tensor

_MOST_COLUMNS = 1 << 10
_PARTITIONED_FROM = 1 << 8  # a shorter row is quicker to sort whole
_ALL_BUT_SIGN = (1 << 31) - 1


def largest(keys: Tensor, count: int) -> Tensor:
    """[..., count] the columns of the largest `keys` [..., K], in no order.

    The plain version is `Tensor.topk`. numpy's quick sort gives no columns, so each key's column
    replaces its last bits, and keys within 2⁻¹³ of their size may swap.
    """
    columns = keys.shape[-1]
    if not keys.is_cpu or keys.dtype != torch.float32 or columns > _MOST_COLUMNS:
        return keys.topk(min(count, columns), sorted=False).indices
    last_bits = (1 << (columns - 1).bit_length()) - 1
    bits = keys.detach().view(torch.int32)
    # With a negative number's other bits flipped, these integers are ordered as the floats are.
    marked = (bits >> 31).bitwise_and_(_ALL_BUT_SIGN).bitwise_xor_(bits)
    marked.bitwise_and_(~last_bits).bitwise_or_(torch.arange(columns, dtype=torch.int32))
    if columns <= _PARTITIONED_FROM:
        marked.numpy().sort()
    elif count < columns:
        marked.numpy().partition(columns - count)
    return marked[..., -count:].bitwise_and(last_bits).long()


def sorted_items(items: Tensor) -> tuple[Tensor, Tensor]:
    """The item numbers `items` [N] of a CPU in order, and where each of them stood.

    The plain version is `Tensor.sort(stable=True)`.
    """
    bits = len(items).bit_length()
    marked = (items.long() << bits).bitwise_or_(torch.arange(len(items)))
    marked.numpy().sort()
    return marked >> bits, marked & ((1 << bits) - 1)
