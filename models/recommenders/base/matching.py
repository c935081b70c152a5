"""Models that give a user one vector and each item another. The order of events plays no part.

Shapes: Q users, V items, D the width of a vector.
"""

from abc import abstractmethod
from copy import copy
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from ...data import Batch, Timeline
from ...scoring import DotScorer
from .model import Model


@dataclass(frozen=True)
class Users:
    """Q users, each with the events of their history `sequence` [Q] that lie before `row` [Q]."""

    timeline: Timeline
    sequence: Tensor
    row: Tensor

    @classmethod
    def after(cls, batch: Batch) -> Self:
        """The user as of each event in the batch, window by window."""
        sequence = batch.sequence.repeat_interleave(batch.rows.shape[1])
        return cls(batch.timeline, sequence, batch.rows.flatten() + 1)

    @property
    def number(self) -> Tensor:
        """[Q] each user's number, or -1 for someone who was not in training."""
        return self.timeline.user[self.sequence]

    @property
    def content(self) -> Tensor:
        """[Q, features] each user's content, or zeros if nothing is known."""
        return self.timeline.user_content[self.sequence]

    def items(self) -> tuple[Tensor, Tensor]:
        """The users' distinct items, end to end, and how many each user has [Q]."""
        everything = slice(0, self.timeline.catalogue.items)
        query, _, item = self.timeline.visits.pairs(self.sequence, self.row, everything)
        return item, query.bincount(minlength=len(self.row))

    def mean(self, table: Tensor) -> Tensor:
        """[Q, D] the mean of each user's items' rows of `table` [V, D], leaving out zero rows."""
        item, counts = self.items()
        starts, filled = counts.cumsum(0) - counts, table[item].any(1, keepdim=True).float()
        total = F.embedding_bag(item, table, starts, mode="sum")
        real = F.embedding_bag(torch.arange(len(item)).to(item), filled, starts, mode="sum")
        return total / real.clamp(min=1)


class Matcher(Model):
    """A model that scores by the dot product of a user's vector and an item's.

    Attributes:
        reads_users: Whether it can rank for a user by their content alone.
    """

    window = 1
    reads_users = False
    _table: Tensor | None = None

    @abstractmethod
    def user_vectors(self, users: Users) -> Tensor:
        """[Q, D] the users' vectors."""

    @abstractmethod
    def item_vectors(self) -> Tensor:
        """[V, D] every item's vector."""

    def frozen(self) -> Self:
        twin = copy(self.eval())
        twin._table = self.item_vectors().detach()
        return twin

    def encode(self, batch: Batch) -> DotScorer:
        query = self.user_vectors(Users.after(batch))
        return DotScorer(query.unflatten(0, batch.rows.shape), self._items())

    def without_history(self, timeline: Timeline, sequence: Tensor) -> Tensor:
        popular = super().without_history(timeline, sequence)
        if not self.reads_users:
            return popular
        users = Users(timeline, sequence, torch.zeros_like(sequence))
        scores = self.user_vectors(users) @ self._items().T
        return scores.double().where(users.content.any(1, keepdim=True), popular)

    def _items(self) -> Tensor:
        return self.item_vectors() if self._table is None else self._table
