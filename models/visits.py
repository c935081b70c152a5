"""Who visited what, and when: an index whose size follows the events, never users × items."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .data import Log


class Visited(NamedTuple):
    """One entry for each query and each distinct item in its history."""

    query: Tensor
    item: Tensor
    times: Tensor
    steps_since: Tensor

    def below(self, items: int) -> "Visited":
        """The entries of the first `items` items."""
        return Visited(*(column[self.item < items] for column in self))


class Visits:
    """The distinct (history, item) pairs of a log, sorted, with the rows at which they occur."""

    def __init__(self, log: Log, device: torch.device) -> None:
        self.items, self.events = log.catalogue.items, len(log.item)
        keys = log.sequence * self.items + log.item
        rows = np.argsort(keys, kind="stable")
        pairs, starts, counts = np.unique(keys[rows], return_index=True, return_counts=True)
        self._pairs = torch.tensor(pairs, device=device)
        self._starts = torch.tensor(starts, device=device)
        self._first = torch.tensor(rows[starts], device=device)
        self._last = torch.tensor(rows[starts + counts - 1], device=device)
        stamps = np.repeat(np.arange(len(pairs)), counts) * self.events + rows
        self._stamps = torch.tensor(stamps, device=device)

    def first_row(self, sequence: Tensor, items: Tensor) -> Tensor:
        """The row of each item's first visit in the history, or N. The arguments broadcast."""
        pair, found = self._find(sequence, items)
        return torch.where(found, self._first[pair], self.events)

    def last_row(self, sequence: Tensor, items: Tensor) -> Tensor:
        """The row of each item's last visit in the history, or -1. The arguments broadcast."""
        pair, found = self._find(sequence, items)
        return torch.where(found, self._last[pair], -1)

    def before(self, sequence: Tensor, row: Tensor) -> Visited:
        """What each of Q queries visited in `sequence` [Q] before `row` [Q].

        The result's size depends on the data, so this is for ranking, not for a training step.
        """
        low = torch.searchsorted(self._pairs, sequence * self.items)
        sizes = torch.searchsorted(self._pairs, (sequence + 1) * self.items) - low
        query = torch.repeat_interleave(sizes)
        pair = torch.arange(len(query), device=row.device) + (low + sizes - sizes.cumsum(0))[query]
        earlier = self._first[pair] < row[query]
        query, pair = query[earlier], pair[earlier]
        now = pair * self.events + row[query]
        end = torch.searchsorted(self._stamps, now)
        item = self._pairs[pair] % self.items
        return Visited(query, item, end - self._starts[pair], now - 1 - self._stamps[end - 1])

    def _find(self, sequence: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        keys = (sequence * self.items + items).contiguous()
        pair = torch.searchsorted(self._pairs, keys).clamp_(max=len(self._pairs) - 1)
        return pair, self._pairs[pair] == keys
