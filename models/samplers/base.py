"""What every sampler offers to the trainer.

Shapes: B windows, each of L slots (a slot holds one event, and has one target), n negatives,
G pools of M candidates, V items, S histories.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..core import Component, SearchSpace, bounded
from ..data import Batch, Targets, Timeline
from ..kernels import largest, needs_fixed_shapes
from ..scoring import LossName, Scorer, Vectors, per_slot

Exclusion = Literal["prefix", "train", "none"]


class Negatives(NamedTuple):
    """What `Sampler.draw` returns: n negative items for each of the L slots of B windows.

    Attributes:
        items: [B, L, n] the items' numbers, or [B, 1, n] if a window's slots share them.
        weight: [B, L, n] each one's weight in the loss: usually 1, and 0 where none was found.
        mix: [B, L, 1] for synthetic negatives, the positive's share in each. A negative's logit is
            then interpolated towards the positive's by this share.
    """

    items: Tensor
    weight: Tensor
    mix: Tensor | None = None


@dataclass(frozen=True)
class Epoch:
    """The state of training that `Sampler.start_epoch` receives before each epoch.

    The callables compute their results only when they are called. There are V items, and the
    training set has S histories and N events.

    Attributes:
        losses: The mean loss of each epoch so far.
        latest_scores: Yields blocks of Q histories, as their indices [Q] and logits [Q, V]: what
            the model now predicts after each history's last training event.
        guide: Encodes a batch with the frozen model from the warm-up, if the recipe has
            `Training.warmup_epochs`.
        latest_vectors: Returns the embeddings behind `latest_scores`: `queries`, with a vector for
            each history, and `table`, with one for each item.
        source_vectors: With two domains, returns the frozen source encoder's embeddings. Its N + S
            `queries` are those before each row of the training timeline, and then those after each
            history. It has read source events only.
    """

    losses: Sequence[float]
    latest_scores: Callable[[], Iterator[tuple[Tensor, Tensor]]]
    guide: Callable[[Batch], Scorer] | None = None
    latest_vectors: Callable[[], Vectors] | None = None
    source_vectors: Callable[[], Vectors] | None = None

    @property
    def number(self) -> int:
        """The number of the epoch that is starting, from 1."""
        return len(self.losses) + 1


@dataclass(frozen=True, kw_only=True)
class SamplerConfig(Component, ABC):
    """A sampler's settings, and the way to build it.

    Attributes:
        default_loss: The loss of an experiment that names none, if it is not the usual one.
        guided: Whether it needs the model of the warm-up as `Epoch.guide`.
        reads_vectors: Whether it needs `Scorer.vectors` or `Epoch.latest_vectors`.
        any_domain: Whether it also serves where a source domain's events are predicted.
        knows_chances: Whether its sampler has `log_chances`, which the loss `logq` needs.
    """

    default_loss: ClassVar[LossName | None] = None
    guided: ClassVar[bool] = False
    reads_vectors: ClassVar[bool] = False
    any_domain: ClassVar[bool] = False
    knows_chances: ClassVar[bool] = False

    @property
    def reads_source(self) -> bool:
        """Whether it needs `Epoch.source_vectors`."""
        return False

    @abstractmethod
    def build(self, train: Timeline) -> "Sampler | None":
        """Create the sampler. Every subclass must implement this.

        Args:
            train: The training events. `train.log` has them as arrays, and `train.catalogue`
                describes the items.

        Returns:
            The sampler, or None where the whole catalogue serves as negatives.
        """


@dataclass(frozen=True, kw_only=True)
class DrawConfig(SamplerConfig):
    """The base class for a negative sampler's settings.

    A subclass is a `@dataclass(frozen=True, kw_only=True)` that sets the class attribute `name`,
    adds its hyperparameters as fields, and implements `build`.

    Attributes:
        negatives: How many negatives are drawn for each positive.
        exclude: What is never drawn besides the positive: what the user visited before it
            (`prefix`), anywhere in their training rows (`train`), or nothing (`none`). For a model
            without order, the first two are the same.
    """

    pairwise_defaults = {"negatives": 1}
    search_space: ClassVar[SearchSpace] = {"negatives": [1, 5, 10, 20]}

    negatives: int = bounded(10, 1, 1024)
    exclude: Exclusion = "prefix"


class Sampler(nn.Module, ABC):
    """The base class for a negative sampler. A subclass implements `draw`.

    In the shapes, a batch has B windows of L slots, each slot with one positive and n negatives.
    Candidates come in G pools of M items. Keep state that outlives an epoch in buffers, because
    those are checkpointed.

    On CUDA, `draw` is captured in a CUDA graph with the training step. So its shapes must stay
    fixed, it must not read a tensor's value on the host, and buffers must change in place.
    Diagnostics also call it in eval mode, where it must change no state.

    Args:
        config: The sampler's settings. Its `negatives` and `exclude` become attributes.
        train: The training events, as given to the settings' `build`.
    """

    shuffled: Tensor

    def __init__(self, config: DrawConfig, train: Timeline) -> None:
        super().__init__()
        self.negatives, self.exclude = config.negatives, config.exclude
        self.visits = train.visits
        self.among = train.predicted
        self._drawable = train.drawable()
        self.register_buffer("shuffled", self._drawable.clone(), persistent=False)

    def allocate(self, width: int) -> None:
        """Register buffers that depend on the model's `width`. Called if it `reads_vectors`."""

    def start_epoch(self, epoch: Epoch) -> None:
        """Called before each epoch, to update any state.

        An override must call `super().start_epoch(epoch)`, which reshuffles the items that
        `draw_pools` takes its pools from.
        """
        self.shuffled.copy_(self._drawable[torch.randperm(len(self.shuffled))])

    def schedule(self) -> dict[str, float]:
        """The values that it has scheduled for this epoch, by name, for the diagnostics."""
        return {}

    @abstractmethod
    def draw(self, scorer: Scorer, targets: Targets) -> Negatives:
        """Choose the negatives for every slot of a training batch. It is called without gradients.

        Args:
            scorer: The model's output for this batch, which gives the logits of any items.
            targets: The batch and its positives. Slots where `targets.mask` is false do not count.
        """

    def positive_weight(self, targets: Targets) -> Tensor:
        """[B, L] each positive's own weight in a softmax over negatives that a window shares."""
        return torch.ones_like(targets.item, dtype=torch.float32)

    def log_chances(self, items: Tensor) -> Tensor:
        """The log-probability of drawing each of `items`, up to a constant, in the same shape.

        Only the loss `logq` needs it. If you implement it, set `knows_chances = True` on the
        settings class.
        """
        raise NotImplementedError

    def draw_pools(self, count: int, size: int) -> Tensor:
        """Draw `count` pools of candidates uniformly, each of `size` distinct items.

        They are slices of the epoch's shuffled catalogue, so their cost does not grow with its
        size. They may hold items that are `excluded`.

        Returns:
            [count, M] item numbers. M is `size`, or the number of drawable items if that is less.
        """
        items, device = len(self.shuffled), self.shuffled.device
        size = min(size, items)
        steps = torch.arange(count * size, device=device).view(count, size)
        return self.shuffled[(torch.randint(items, (1,), device=device) + steps) % items]

    def scored_pools(self, scorer: Scorer, targets: Targets, size: int) -> tuple[Tensor, Tensor]:
        """Draw uniform pools of `size` candidates, and score one pool at each slot.

        Slots share G pools: in every window, slot t gets pool t mod G. For a model without order,
        a window is one user–item pair, and gets a pool of its own.

        Returns:
            pools: [G, M] item numbers, or [B, 1, M] for a model without order. M is at most `size`.
            scores: [B, L, M] the logits of each slot's pool, and −∞ where an item is `excluded`.
        """
        if targets.in_order:
            pools = self.draw_pools(scorer.pools, size)
            return pools, self.eligible_scores(scorer.pool(pools), targets, pools)
        pools = self.draw_pools(len(targets.item), size).unsqueeze(1)
        return pools, self.eligible_scores(scorer.candidates(pools), targets, pools)

    def best_of_pools(
        self, scorer: Scorer, targets: Targets, size: int, count: int
    ) -> tuple[Tensor, Tensor]:
        """The `count` highest of `scored_pools` at each target, and their items: [B, L, count].

        A CPU skips the slots that have no target, and lists the few exclusions instead of masking.
        """
        own_rule = type(self).excluded is not Sampler.excluded
        if needs_fixed_shapes(targets.item.device) or not targets.in_order or own_rule:
            pools, scores = self.scored_pools(scorer, targets, size)
            return best(scores, pools, count)
        pools = self.draw_pools(scorer.pools, size)
        excluded = self._exclusions(targets, pools)
        scores, columns = scorer.best_of_pools(pools, targets.mask, excluded, count)
        items = per_slot(pools, columns.shape[1]).expand(*columns.shape[:2], -1)
        return scores, items.gather(-1, columns)

    def _exclusions(self, targets: Targets, pools: Tensor) -> tuple[Tensor, ...]:
        """The window, the slot and the column of whatever is `excluded` at a slot with a target.

        Only an item of the window's user can be, since the positive is one too.
        """
        window, place, first = self.visits.in_pools(targets.batch.sequence, pools)
        (count, size), length = pools.shape, targets.item.shape[1]

        def at_its_slots(values: Tensor) -> Tensor:
            """[E, ·] of `values` [B, L], those of the slots at which each entry is in the pool."""
            by_pool = F.pad(values, (0, -length % count)).view(len(values), -1, count).mT
            return by_pool.flatten(0, 1).index_select(0, window * count + pool)

        pool = place // size
        found = at_its_slots(targets.mask)
        if self.exclude == "none":
            found &= at_its_slots(targets.item) == pools.take(place).unsqueeze(1)
        elif self.exclude == "prefix":
            found &= at_its_slots(targets.rows) >= first.unsqueeze(1)
        entry, turn = found.nonzero(as_tuple=True)
        return window.take(entry), pool.take(entry).add_(turn * count), (place % size).take(entry)

    @staticmethod
    def by_slot(pools: Tensor, scores: Tensor) -> Tensor:
        """Expand the `pools` from `scored_pools` to [B, L, M]: the item behind each of `scores`."""
        return per_slot(pools, scores.shape[1]).expand_as(scores)

    def excluded(self, targets: Targets, items: Tensor) -> Tensor:
        """Mark the candidates that may not be negatives, by the setting `DrawConfig.exclude`.

        Args:
            items: K candidates for each slot [B, L, K], for each window [B, 1, K], or in each of G
                pools [G, K], of which slot t gets pool t mod G.

        Returns:
            [B, L, K] true for the slot's positive, and for the user's items that are excluded.
        """
        if self.exclude == "none":
            return _compared(torch.eq, items, targets.item)
        first = self.visits.first_rows(targets.batch.sequence, items)
        # This excludes the positive too, since its first visit is at its row or before.
        so_far = self.exclude == "prefix" and targets.in_order
        until = targets.rows if so_far else self.visits.events - 1
        return _compared(torch.le, first, torch.zeros_like(targets.rows) + until)

    def eligible_scores(self, scores: Tensor, targets: Targets, pools: Tensor) -> Tensor:
        """`scores` [B, L, M] of `pools` [G, M], set to −∞ in place where an item is excluded."""
        return scores.float().masked_fill_(self.excluded(targets, pools), -torch.inf)


def _compared(compare: Callable[[Tensor, Tensor], Tensor], pools: Tensor, values: Tensor) -> Tensor:
    """[B, L, K] `pools` [..., G, K] compared with each slot's value [B, L], with no copy."""
    count, length = pools.shape[-2], values.shape[1]
    slots = F.pad(values, (0, -length % count)).view(len(values), -1, count, 1)
    return compare(pools.unsqueeze(-3), slots).flatten(1, 2)[:, :length]


def best(keys: Tensor, items: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` largest `keys` [B, L, K] and their `items`, [B, L, K] or pools [G, K]."""
    where = largest(keys, count)
    return keys.gather(-1, where), Sampler.by_slot(items, keys).gather(-1, where)


def top_negatives(keys: Tensor, items: Tensor, count: int) -> Negatives:
    """Select the `count` candidates with the largest `keys` at each slot, as its negatives.

    Args:
        keys: [B, L, M] the priority of each of M candidates, at each of the L slots of B windows.
            A candidate whose key is −∞ gets the weight 0 if it is selected, and so does not count.
        items: The candidates' item numbers: [B, L, M], or the pools from `Sampler.scored_pools`.
        count: How many to select at each slot, usually the sampler's `negatives`.

    Returns:
        The negatives, in no particular order.
    """
    values, chosen = best(keys, items, count)
    return Negatives(chosen, (values > -torch.inf).float())


def gumbel(like: Tensor) -> Tensor:
    """Noise with which the largest keys are a draw without replacement, ∝ exp(key)."""
    return torch.empty_like(like).exponential_().clamp_(min=1e-20).log_().neg_()
