"""The columns of each row's largest numbers, for samplers. The plain version is `Tensor.topk`."""

import torch
from torch import Tensor

_MOST_COLUMNS = 1 << 10
_PARTITIONED_FROM = 1 << 8  # a shorter row is quicker to sort whole
_FINITE = torch.finfo(torch.float32).max


def largest(keys: Tensor, count: int) -> Tensor:
    """[..., count] the columns of the largest `keys` [..., K], in no order.

    On a CPU, numpy's vectorised sort is several times as fast as `topk`, but gives no columns. So
    each key's column replaces its last bits, and keys within 2⁻¹³ of their size may swap.
    """
    columns = keys.shape[-1]
    if not keys.is_cpu or keys.dtype != torch.float32 or columns > _MOST_COLUMNS:
        return keys.topk(min(count, columns), sorted=False).indices
    last_bits = (1 << (columns - 1).bit_length()) - 1
    # Changing the last bits would turn an infinity into NaN, and a zero into a flushed denormal.
    marked = keys.detach().clamp(-_FINITE, _FINITE).add_(1e-30)
    bits = marked.view(torch.int32).bitwise_and_(~last_bits)
    bits.bitwise_or_(torch.arange(columns, dtype=torch.int32))
    rest = max(columns - count, 0) if columns > _PARTITIONED_FROM else 0
    if rest:
        marked.numpy().partition(rest)
    marked.numpy()[..., rest:].sort()
    return bits[..., -count:].bitwise_and(last_bits).long()
