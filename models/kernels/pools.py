"""Each slot's best items in its pool, by dot product, on a CPU.

The plain version is `Scorer.best_of_pools`. Shapes: B windows, each of L slots (a slot holds one
event), G pools of M items, D the width of a vector.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .top_k import largest


def best_dot_products(
    query: Tensor, pools: Tensor, real: Tensor, excluded: tuple[Tensor, ...], count: int
) -> tuple[Tensor, Tensor]:
    """The `count` largest logits of each slot's pool, and their columns, both [B, L, count].

    Only the `real` [B, L] slots are scored, and each pool's slots are scored together. The results
    at other slots mean nothing.

    Args:
        query: [B, L, D] the slots' vectors.
        pools: [G, M, D] the items' vectors. Slot t has pool t mod G.
        excluded: The window, the slot and the column of each logit that is to be −∞. The slots must
            be real.
    """
    window, slot = real.nonzero(as_tuple=True)
    pool, order = (slot % len(pools)).sort(stable=True)
    window, slot, sizes = window[order], slot[order], pool.bincount(minlength=len(pools)).tolist()
    queries = query.flatten(0, 1).index_select(0, window * real.shape[1] + slot).float()
    logits = torch.empty(len(queries) + 1, pools.shape[1])
    logits[-1] = -torch.inf  # the row of every slot that is not real
    for theirs, vectors, out in zip(
        queries.split(sizes), pools.float(), logits[:-1].split(sizes), strict=True
    ):
        torch.mm(theirs, vectors.T, out=out)
    row = torch.full(real.shape, len(queries)).index_put_((window, slot), torch.arange(len(slot)))
    logits[row[excluded[:2]], excluded[2]] = -torch.inf
    columns = largest(logits, count)
    return F.embedding(row, logits.gather(1, columns)), F.embedding(row, columns)
