"""A table of the features of (event, visited item) cells, which every epoch would recompute."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .....data import Timeline
from .....kernels import needs_fixed_shapes

# From the rows, (history, item) pairs and items of E cells to their features [E, width].
Features = Callable[[Tensor, Tensor, Tensor], Tensor]

MOST_NUMBERS = 1 << 28
_BLOCK_CELLS = 1 << 16


def tabulated(features: Features, width: int, timeline: Timeline) -> Features:
    """`features` as a lookup in a table, or `features` itself if the table would be too large.

    The table has a cell for each row and each item visited by then, in the order of first visits.
    It is held in float16, which is precise enough for inputs to training.
    """
    if needs_fixed_shapes(timeline.device):  # a captured step also asks about unvisited items
        return features
    log, pair = timeline.log, timeline.visits.pair_numbers()
    firsts = np.sort(np.unique(pair, return_index=True)[1])
    before = np.searchsorted(firsts, log.offsets[log.sequence])
    sizes = np.searchsorted(firsts, np.arange(len(pair)), side="right") - before
    if sizes.sum() * width > MOST_NUMBERS:
        return features
    shift = torch.tensor(np.cumsum(sizes) - sizes - before)
    pairs, items = torch.tensor(pair[firsts]), torch.tensor(log.item[firsts])
    rows = torch.repeat_interleave(torch.tensor(sizes))
    table = torch.empty(sizes.sum(), width, dtype=torch.float16)
    for cells in torch.arange(len(rows)).split(_BLOCK_CELLS):
        visit = cells - shift[rows[cells]]
        table[cells] = features(rows[cells], pairs[visit], items[visit]).half()
    visit_of_pair = pairs.argsort()

    def look_up(row: Tensor, pair: Tensor, item: Tensor) -> Tensor:
        cells = shift.index_select(0, row) + visit_of_pair.index_select(0, pair)
        return table.index_select(0, cells).float()

    return look_up
