"""What a model returns for an encoded batch: an object that scores items."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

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

    def softmax_loss(self, targets: Targets) -> Tensor:
        """The cross-entropy over the whole catalogue, summed over the real targets."""
        positives = targets.item.flatten()
        logits = self.catalogue(torch.arange(len(positives), device=positives.device))
        losses = F.cross_entropy(logits.float(), positives, reduction="none")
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
        return (F.embedding(items, self.table) * self.query.unsqueeze(2)).sum(-1)

    def pool(self, items: Tensor) -> Tensor:
        return self.query @ F.embedding(items, self.table).mT

    def softmax_loss(self, targets: Targets) -> Tensor:
        query, mask = self.query.flatten(0, 1), targets.mask.flatten()
        return softmax_loss(query, self.table, targets.item.flatten(), mask)
