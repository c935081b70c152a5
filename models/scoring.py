"""What a model returns for an encoded batch: an object that scores items."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from .candidates import candidate_logits
from .softmax import softmax_loss
from .timeline import Targets


class Ranker(ABC):
    """Scores the whole catalogue. That is all that a model which fits itself has to offer."""

    @abstractmethod
    def catalogue(self, slots: Tensor) -> Tensor:
        """[Q, V] finite scores at `slots` [Q], which count through the batch as b·L + t."""


class Scorer(Ranker):
    """Also scores chosen items, as logits with gradients. All three forms agree."""

    @abstractmethod
    def candidates(self, items: Tensor) -> Tensor:
        """[B, L, K] logits of a few `items` [B, L, K] that are each slot's own."""

    @abstractmethod
    def pool(self, items: Tensor) -> Tensor:
        """[B, L, M] logits of many `items` [B, M] that a window's slots share."""

    @abstractmethod
    def softmax_loss(self, targets: Targets) -> Tensor:
        """The cross-entropy over the whole catalogue, summed over the real targets."""


class AttentiveScorer(Scorer):
    """A scorer in which each candidate looks back over the window.

    All slots of a window share that work, so the catalogue is scored as one pool per window.
    """

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """(B, L, V)."""

    @abstractmethod
    def cut(self, window: int, length: int) -> Self:
        """The scorer of one window's first slots."""

    def catalogue(self, slots: Tensor) -> Tensor:
        _, width, items = self.shape
        everything = torch.arange(items, device=slots.device).unsqueeze(0)
        ordered, order = slots.sort()
        windows, counts = (ordered // width).unique_consecutive(return_counts=True)
        rows = [
            self.cut(window, int(own[-1]) + 1).pool(everything)[0, own]
            for window, own in zip(
                windows.tolist(), (ordered % width).split(counts.tolist()), strict=True
            )
        ]
        return torch.cat(rows)[order.argsort()]

    def softmax_loss(self, targets: Targets) -> Tensor:
        windows, _, items = self.shape
        everything = torch.arange(items, device=targets.item.device).expand(windows, -1)
        logits = self.pool(everything).flatten(0, 1).float()
        losses = F.cross_entropy(logits, targets.item.flatten(), reduction="none")
        return (losses * targets.mask.flatten()).sum()


@dataclass(frozen=True)
class DotScorer(Scorer):
    """s(t, v) = query[t] · table[v]. For a bias, give the query a 1 and the table a column.

    Attributes:
        query: [B, L, D].
        table: [V, D].
    """

    query: Tensor
    table: Tensor

    def catalogue(self, slots: Tensor) -> Tensor:
        return self.query.flatten(0, 1).index_select(0, slots) @ self.table.T

    def candidates(self, items: Tensor) -> Tensor:
        query = self.query.flatten(0, 1)
        return candidate_logits(query, self.table, items.flatten(0, 1)).view(items.shape)

    def pool(self, items: Tensor) -> Tensor:
        return self.query @ F.embedding(items, self.table).mT

    def softmax_loss(self, targets: Targets) -> Tensor:
        query, mask = self.query.flatten(0, 1), targets.mask.flatten()
        return softmax_loss(query, self.table, targets.item.flatten(), mask)


@dataclass(frozen=True)
class Shifted(Scorer):
    """Another scorer's logits plus one number, which a softmax does not notice."""

    inner: Scorer
    offset: Tensor

    def catalogue(self, slots: Tensor) -> Tensor:
        return self.inner.catalogue(slots).add_(self.offset)

    def candidates(self, items: Tensor) -> Tensor:
        return self.inner.candidates(items).float() + self.offset

    def pool(self, items: Tensor) -> Tensor:
        return self.inner.pool(items).float().add_(self.offset)

    def softmax_loss(self, targets: Targets) -> Tensor:
        return self.inner.softmax_loss(targets)
