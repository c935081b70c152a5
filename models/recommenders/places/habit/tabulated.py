"""Features of (event, visited item) cells, worked out once where every epoch would repeat them."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ....data import Timeline
from ....kernels import needs_fixed_shapes

# From rows, pairs and items [E] to features [E, C].
Features = Callable[[Tensor, Tensor, Tensor], Tensor]

MOST_NUMBERS = 1 << 28
_BLOCK_CELLS = 1 << 16


def tabulated(features: Features, width: int, timeline: Timeline) -> Features:
    """`features` as a lookup, for pairs visited by their row. Itself, if the table is too large.

    A row's cells stand together, in the order of its history's first visits. They are held in
    float16, which is fine enough for inputs to training.
    """
    if needs_fixed_shapes(timeline.device):  # such a step also asks about unvisited items
        return features
    log, pair = timeline.log, timeline.visits.pair_numbers()
    firsts = np.sort(np.unique(pair, return_index=True)[1])
    before = np.searchsorted(firsts, log.offsets[log.sequence])
    sizes = np.searchsorted(firsts, np.arange(len(pair)), side="right") - before
    if sizes.sum() * width > MOST_NUMBERS:
        return features
    shift = torch.tensor(np.cumsum(sizes) - sizes - before)
    pairs, items = torch.tensor(pair[firsts]), torch.tensor(log.item[firsts])
    rows, table = (
        torch.repeat_interleave(torch.tensor(sizes)),
        torch.empty(sizes.sum(), width, dtype=torch.float16),
    )
    for cells in torch.arange(len(rows)).split(_BLOCK_CELLS):
        visit = cells - shift[rows[cells]]
        table[cells] = features(rows[cells], pairs[visit], items[visit]).half()
    turn = pairs.argsort()

    def look_up(row: Tensor, pair: Tensor, item: Tensor) -> Tensor:
        return table.index_select(
            0, shift.index_select(0, row) + turn.index_select(0, pair)
        ).float()

    return look_up
