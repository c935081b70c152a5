"""Who visited what, and when: an index whose size follows the events, never users × items.

Shapes: N events, B histories, Q queries. A pair is a distinct (history, item).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..kernels import needs_fixed_shapes, sorted_items
from .facets import Ints
from .log import Log
from .mapped import Arrays, as_tensor, concatenated


class Visited(NamedTuple):
    """For each query and each distinct item in its history: how often and how long ago it was."""

    query: Tensor
    item: Tensor
    times: Tensor
    steps_since: Tensor

    def times_at(self, items: Tensor) -> Tensor:
        """[Q] how often each query has visited its one of `items` [Q]."""
        theirs = self.times * (self.item == items[self.query])
        return torch.zeros_like(items).index_add_(0, self.query, theirs)

    def below(self, items: int) -> "Visited":
        """The entries of the first `items` items."""
        return Visited(*(column[self.item < items] for column in self))


class Visits:
    """The distinct (history, item) pairs of a log, sorted, with the rows at which they occur.

    Attributes:
        most: The most distinct items in one history.
    """

    def __init__(self, log: Log, device: torch.device) -> None:
        self.items, self.events = log.catalogue.items, len(log.item)
        index = concatenated(_indexed(log))
        self.most, self._stamps_on_host = int(index["most"].max()), index["stamps"]
        self._pairs, self._starts, self._first, self._last, self._stamps = (
            as_tensor(index[name], device)
            for name in ("pairs", "starts", "first", "last", "stamps")
        )

    def pair_numbers(self) -> Ints:
        """[N] the pair that each event belongs to."""
        pair, row = np.divmod(self._stamps_on_host, self.events)
        numbers: Ints = np.empty_like(row)
        numbers[row] = pair
        return numbers

    def find(self, sequence: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Each item's pair and the row of its first visit. If unvisited: any pair, and N."""
        pair, found = self._find(sequence, items)
        return pair, torch.where(found, self._first[pair], self.events)

    def first_row(self, sequence: Tensor, items: Tensor) -> Tensor:
        """The row of each item's first visit in the history, or N if none. Arguments broadcast."""
        return self.find(sequence, items)[1]

    def first_rows(self, sequence: Tensor, items: Tensor) -> Tensor:
        """`first_row` in B histories, of `items` [B, ·, K] for each, or of G shared pools [G, K].

        Pools are longer than most histories, so on a CPU the histories are looked up in the pools.
        """
        if items.dim() > 2 or needs_fixed_shapes(items.device) or self.most > items.numel():
            return self.first_row(sequence[:, None, None], items)
        history, place, row = self.in_pools(sequence, items)
        first = torch.full((len(sequence), items.numel()), self.events)
        return first.index_put_((history, place), row).view(-1, *items.shape)

    def in_pools(self, sequence: Tensor, pools: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The items of `pools` [G, K] that B histories have visited. It cannot be captured.

        Returns:
            For each, the history's index in `sequence`, the item's in the flattened pools, and the
            row of the first visit.
        """
        if self.most > pools.numel():
            first = self.first_row(sequence.unsqueeze(1), pools.flatten())
            history, place = (first < self.events).nonzero(as_tuple=True)
            return history, place, first[history, place]
        pooled, place = sorted_items(pools.flatten())
        ends = torch.full_like(sequence, self.events)
        history, pair, item = self.pairs(sequence, ends, slice(0, self.items))
        low, high = (torch.searchsorted(pooled, item, right=right) for right in (False, True))
        found, index = _ranges(low, high - low)
        return history.take(found), place.take(index), self._first.take(pair.take(found))

    def last_row(self, sequence: Tensor, items: Tensor) -> Tensor:
        """The row of each item's last visit in the history, or -1. The arguments broadcast."""
        pair, found = self._find(sequence, items)
        return torch.where(found, self._last[pair], -1)

    def sample(self, sequence: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """[B, count] sampled distinct items of each history, and their importance weights."""
        low, sizes = (each.unsqueeze(1) for each in self._range(sequence, slice(0, self.items)))
        steps = torch.arange(count, device=sequence.device)
        start = torch.randint(2**40, sizes.shape, device=sequence.device)
        pair = (low + (start + steps) % sizes.clamp(min=1)).clamp_(max=len(self._pairs) - 1)
        return self._pairs[pair] % self.items, (steps < sizes) * (sizes / count).clamp(min=1)

    def pairs(self, sequence: Tensor, row: Tensor, items: slice) -> tuple[Tensor, Tensor, Tensor]:
        """The pairs with `items` that each query has before its `row` [Q], as (query, pair, item).

        The result's size depends on the data, so a captured step cannot use it.
        """
        query, pair = _ranges(*self._range(sequence, items))
        earlier = (self._first[pair] < row[query]).nonzero()[:, 0]
        query, pair = query[earlier], pair[earlier]
        return query, pair, self._pairs[pair] % self.items

    def before(self, sequence: Tensor, row: Tensor) -> Visited:
        """What each query visited in `sequence` [Q] before `row` [Q]. It cannot be captured."""
        query, pair, item = self.pairs(sequence, row, slice(0, self.items))
        now = pair * self.events + row[query]
        end = torch.searchsorted(self._stamps, now)
        return Visited(query, item, end - self._starts[pair], now - 1 - self._stamps[end - 1])

    def _range(self, sequence: Tensor, items: slice) -> tuple[Tensor, Tensor]:
        """Where each history's pairs with `items` start, and how many they are."""
        low = torch.searchsorted(self._pairs, sequence * self.items + items.start)
        return low, torch.searchsorted(self._pairs, sequence * self.items + items.stop) - low

    def _find(self, sequence: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        keys = (sequence * self.items + items).contiguous()
        pair = torch.searchsorted(self._pairs, keys).clamp_(max=len(self._pairs) - 1)
        return pair, self._pairs[pair] == keys


def _ranges(low: Tensor, sizes: Tensor) -> tuple[Tensor, Tensor]:
    """Every number in the ranges of `sizes` that start at `low`, as (its range, the number)."""
    which = torch.repeat_interleave(sizes)
    steps = torch.arange(len(which), device=low.device)
    return which, steps + (low + sizes - sizes.cumsum(0))[which]


def _indexed(log: Log) -> Iterator[Arrays]:
    """The index of each block of the log.

    `stamps` has pair · N + row for each event, in order, and `starts` each pair's first stamp.
    """
    items, earlier_pairs = log.catalogue.items, 0
    for block, history, row in log.blocks():
        keys = block.pairs()
        order = np.argsort(keys, kind="stable")
        pairs, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        rows, numbers = row + order, earlier_pairs + np.arange(len(pairs))
        yield {
            "pairs": history * items + pairs,
            "starts": row + starts,
            "first": rows[starts],
            "last": rows[starts + counts - 1],
            "stamps": np.repeat(numbers, counts) * len(log.item) + rows,
            "most": np.bincount(pairs // items, minlength=1).max(keepdims=True),
        }
        earlier_pairs += len(pairs)
