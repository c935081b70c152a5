"""What a model returns for an encoded batch: an object that scores items.

Shapes: B windows, each of L slots (a slot holds one event), V items, D the width of a vector.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from ..core import require_size
from ..data import Targets
from ..kernels import best_dot_products, candidate_logits, largest, rows_of, softmax_loss
from .losses import softmax


class Vectors(NamedTuple):
    """Copies of some `queries` [Q, D] and of the item `table` [V, D]."""

    queries: Tensor
    table: Tensor


class Ranker(ABC):
    """What `Model.encode` returns: an encoded batch that can score every item at any of its slots.

    That is enough to evaluate and to recommend. Training by gradient descent needs a `Scorer`.
    """

    @abstractmethod
    def catalogue(self, slots: Tensor) -> Tensor:
        """Score all V items at Q of the batch's slots.

        Args:
            slots: [Q] flat indices. With L slots in a window, slot t of window b is b·L + t.

        Returns:
            [Q, V] the scores, which must be finite. Higher is better.
        """

    def among(self, slots: Tensor, items: slice) -> Tensor:
        """The scores of a range of `items`: those columns of `catalogue`."""
        return self.catalogue(slots)[:, items]

    def reasons(self, slots: Tensor, items: Tensor) -> list[str]:
        """In words, what the score of each of `items` [E] at its slot [E] rests on, if known."""
        return [""] * len(items)

    def shortlist(self, slot: Tensor) -> Tensor | None:
        """If it has an index, the sorted items that are likely to lead at one `slot` [1]."""
        return None

    def chosen(self, slot: Tensor, items: Tensor) -> Tensor:
        """[K] the scores of `items` [K] at one `slot` [1]. With a shortlist, it must be quick."""
        return self.catalogue(slot)[0, items]


@dataclass(frozen=True)
class FunctionRanker(Ranker):
    """A ranker whose `catalogue` is the given function of the slots, as are any `reasons`."""

    scores: Callable[[Tensor], Tensor]
    why: Callable[[Tensor, Tensor], list[str]] | None = None

    def catalogue(self, slots: Tensor) -> Tensor:
        return self.scores(slots)

    def reasons(self, slots: Tensor, items: Tensor) -> list[str]:
        return (self.why or super().reasons)(slots, items)


class Scorer(Ranker):
    """A `Ranker` that also scores chosen items, with gradients, as losses and samplers need.

    Its batch has B windows of L slots. For dot-product scores, use `DotScorer`. Otherwise implement
    `catalogue`, `candidates`, `shared` and `pool`. They differ only in how the items are laid out,
    and must agree on every score.
    """

    @property
    def pools(self) -> int:
        """How many different pools of candidates it can score cheaply in one step.

        With one pool, a window would push the same few items down at every slot, and that noise
        costs hard negatives most of their gain.
        """
        return 10

    @abstractmethod
    def candidates(self, items: Tensor) -> Tensor:
        """Score K separate items at each slot: `items` [B, L, K] gives logits [B, L, K]."""

    @abstractmethod
    def shared(self, items: Tensor) -> Tensor:
        """Score K items that a window's slots share: `items` [B, K] gives logits [B, L, K]."""

    @abstractmethod
    def pool(self, items: Tensor) -> Tensor:
        """Score G shared pools of M items: `items` [G, M] gives logits [B, L, M].

        In every window, slot t is scored on pool t mod G.
        """

    def best_of_pools(
        self, items: Tensor, real: Tensor, excluded: tuple[Tensor, ...], count: int
    ) -> tuple[Tensor, Tensor]:
        """The `count` largest logits of `pool` at the `real` [B, L] slots, and their columns.

        Both are [B, L, count], and have no gradient. `excluded` has the window, the slot and the
        column of each logit that counts as −∞. A captured step cannot use it.
        """
        logits = self.pool(items).float()
        logits[excluded] = -torch.inf
        columns = largest(logits, count)
        return logits.gather(-1, columns), columns

    def softmax_loss(self, targets: Targets) -> Tensor:
        """The cross-entropy over all `targets.competitors`, summed over the real targets."""
        items = torch.arange(targets.among.stop, device=targets.item.device)
        everything = items[targets.competitors].unsqueeze(0)
        remedy = "Lower training.batch_size, or use a sampler such as familiar."
        require_size("This model's full softmax", targets.item.numel(), everything.numel(), remedy)
        logits = self.pool(everything).flatten(0, 1).float()
        losses = F.cross_entropy(logits, targets.numbers(), reduction="none")
        return (losses * targets.mask.flatten()).sum()

    def sampled_softmax(
        self, targets: Targets, items: Tensor, weight: Tensor, own_weight: Tensor
    ) -> Tensor:
        """The loss `softmax` against each window's `items` [B, K], summed over the real targets.

        `weight` [B, L, K] is how many items each of them stands for, and `own_weight` [B, L] is the
        same for the positive.
        """
        positive = self.candidates(targets.item.unsqueeze(-1)).float()[..., 0] + own_weight.log()
        return (softmax(positive, self.shared(items).float(), weight) * targets.mask).sum()

    def vectors(self) -> "DotScorer":
        """The queries and item vectors, without the offset, of a model that `has_vectors`."""
        raise NotImplementedError

    def queries(self, slots: Tensor) -> Tensor:
        """[Q, D] the queries of `vectors` at `slots` [Q]."""
        return self.vectors().query.flatten(0, 1)[slots]

    def heads(self) -> Sequence["Scorer"]:
        """The parts of the score on which the loss is computed separately. Usually just itself."""
        return [self]

    def penalty(self, targets: Targets, negatives: Tensor | None) -> Tensor | float:
        """An extra loss term from the same forward pass, summed over the real targets."""
        return 0.0


class AttentiveScorer(Scorer):
    """A scorer in which each candidate looks back over the window.

    An item costs as much to score at one slot of a window as at all of them.
    """

    @property
    def pools(self) -> int:
        return 4

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """The sizes (B, L, V)."""

    @abstractmethod
    def cut(self, window: int, length: int) -> Self:
        """A scorer of only the first `length` slots of one `window`."""

    @abstractmethod
    def at_every_slot(self, items: Tensor) -> Tensor:
        """[B, L, M] logits of `items` [M]."""

    def shared(self, items: Tensor) -> Tensor:
        length = self.shape[1]
        return torch.cat([self.cut(n, length).at_every_slot(row) for n, row in enumerate(items)])

    def pool(self, items: Tensor) -> Tensor:
        logits = self.at_every_slot(items[0])
        for number in range(1, len(items)):
            its_slots = slice(number, None, len(items))
            logits[:, its_slots] = self.at_every_slot(items[number])[:, its_slots]
        return logits

    def catalogue(self, slots: Tensor) -> Tensor:
        _, width, items = self.shape
        everything = torch.arange(items, device=slots.device)
        ordered, order = slots.sort()
        windows, counts = (ordered // width).unique_consecutive(return_counts=True)
        steps = (ordered % width).split(counts.tolist())
        rows = [
            self.cut(window, int(asked[-1]) + 1).at_every_slot(everything)[0, asked]
            for window, asked in zip(windows.tolist(), steps, strict=True)
        ]
        return torch.cat(rows)[order.argsort()]


@dataclass(frozen=True)
class DotScorer(Scorer):
    """A `Scorer` whose logit is the dot product of a slot's query vector and an item's embedding.

    For an item bias, append a 1 to each query, and the biases as a column of the table.

    Attributes:
        query: [B, L, D] a vector of width D for each of the L slots of B windows.
        table: [V, D] the embeddings of all V items.
    """

    query: Tensor  # [B, L, D]
    table: Tensor  # [V, D]

    def catalogue(self, slots: Tensor) -> Tensor:
        return self.among(slots, slice(None))

    def among(self, slots: Tensor, items: slice) -> Tensor:
        return self.query.flatten(0, 1).index_select(0, slots) @ self.table[items].T

    def candidates(self, items: Tensor) -> Tensor:
        query = self.query.flatten(0, 1)
        return candidate_logits(query, self.table, items.flatten(0, 1)).view(items.shape)

    def shared(self, items: Tensor) -> Tensor:
        return self.query @ rows_of(self.table, items).mT

    def pool(self, items: Tensor) -> Tensor:
        windows, length, width = self.query.shape
        pools, size = items.shape
        query = F.pad(self.query, (0, 0, 0, -length % pools)).view(-1, pools, width)
        logits = query.transpose(0, 1) @ rows_of(self.table, items).mT
        return logits.transpose(0, 1).reshape(windows, -1, size)[:, :length]

    def best_of_pools(
        self, items: Tensor, real: Tensor, excluded: tuple[Tensor, ...], count: int
    ) -> tuple[Tensor, Tensor]:
        # The kernel works in float32, and knows nothing of a subclass that scores in its own way.
        if torch.is_autocast_enabled("cpu") or type(self).pool is not DotScorer.pool:
            return super().best_of_pools(items, real, excluded, count)
        vectors = rows_of(self.table, items).detach()
        return best_dot_products(self.query.detach(), vectors, real, excluded, count)

    def softmax_loss(self, targets: Targets) -> Tensor:
        query, mask = self.query.flatten(0, 1), targets.mask.flatten()
        return softmax_loss(query, self.table[targets.competitors], targets.numbers(), mask)

    def vectors(self) -> Self:
        return self

    def overall(self, items: Tensor, mask: Tensor) -> Tensor:
        """[B, K] the mean logit of each window's `items` [B, K] over its slots in `mask` [B, L]."""
        query = (self.query * mask.unsqueeze(-1)).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
        return candidate_logits(query, self.table, items).float()


@dataclass(frozen=True)
class Shifted(Scorer):
    """Another scorer's logits plus one number, which a softmax does not notice."""

    inner: Scorer
    offset: Tensor

    @property
    def pools(self) -> int:
        return self.inner.pools

    def catalogue(self, slots: Tensor) -> Tensor:
        return self.inner.catalogue(slots).add_(self.offset)

    def among(self, slots: Tensor, items: slice) -> Tensor:
        return self.inner.among(slots, items).add_(self.offset)

    def reasons(self, slots: Tensor, items: Tensor) -> list[str]:
        return self.inner.reasons(slots, items)

    def candidates(self, items: Tensor) -> Tensor:
        return self.inner.candidates(items).float() + self.offset

    def shared(self, items: Tensor) -> Tensor:
        return self.inner.shared(items).float() + self.offset

    def pool(self, items: Tensor) -> Tensor:
        return self.inner.pool(items).float().add_(self.offset)

    def best_of_pools(
        self, items: Tensor, real: Tensor, excluded: tuple[Tensor, ...], count: int
    ) -> tuple[Tensor, Tensor]:
        logits, columns = self.inner.best_of_pools(items, real, excluded, count)
        return logits.add_(self.offset), columns

    def softmax_loss(self, targets: Targets) -> Tensor:
        return self.inner.softmax_loss(targets)

    def vectors(self) -> DotScorer:
        return self.inner.vectors()

    def queries(self, slots: Tensor) -> Tensor:
        return self.inner.queries(slots)

    def penalty(self, targets: Targets, negatives: Tensor | None) -> Tensor | float:
        return self.inner.penalty(targets, negatives)


def per_slot(pools: Tensor, length: int) -> Tensor:
    """`pools` [..., G, M] spread over `length` slots, of which slot t gets pool t mod G."""
    count = pools.shape[-2]
    if count in (1, length):
        return pools
    return pools.index_select(-2, torch.arange(length, device=pools.device) % count)
