"""The ways in which a model can be trained. Each model's settings name one as their `way`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol

import torch
from torch import Tensor

from ...core import Domain, NextstopError
from ...data import Batch, Ints, Log, Targets, pair_windows, training_windows, with_targets
from ...scoring import LossName, Scorer

# The loss of ranking each target above its negatives, which the trainer provides.
RankingLoss = Callable[[Scorer, Targets], Tensor]


class Trainable(Protocol):
    def encode(self, batch: Batch) -> Scorer: ...

    def own_loss(self, targets: Targets) -> Tensor | float: ...


@dataclass(frozen=True, kw_only=True)
class Way:
    """What all ways to train have in common.

    Attributes:
        tables: The tables of settings that an experiment of this kind may have.
        teacher: The experiment that the model learns from by default, if it has a teacher.
        needs_order: Whether the order of a user's events must mean something.
    """

    tables: ClassVar[tuple[str, ...]]

    teacher: str | None = None
    needs_order: bool = False


@dataclass(frozen=True, kw_only=True)
class ClosedForm(Way):
    """The `ModelConfig.way` of a model that counts or solves for its weights in `Model.fit`.

    There are no epochs, and no sampler or loss. With `needs_order=True`, a dataset whose events
    have no order is refused.
    """

    tables = ("model",)


@dataclass(frozen=True, kw_only=True)
class Mixing(ClosedForm):
    """The model is made of other trained models, which are weighed on the validation rows."""


@dataclass(frozen=True, kw_only=True)
class GradientDescent(Way, ABC):
    """The model is trained in epochs, on windows of events. By default a window is one event.

    Attributes:
        smallest_batch: The fewest windows in a batch. Batch normalisation needs two.
        allows_bfloat16: False for sums of fine counts and distances. Also false for a recurrent
            layer: cuDNN would use float16 instead, in which its small gradients underflow.
    """

    smallest_batch: ClassVar[int] = 2

    allows_bfloat16: bool = True

    def windows(self, log: Log, width: int, predicts: Domain) -> tuple[Ints, int]:
        """An epoch's windows of up to `width` events, and how many targets they have."""
        return (pairs := pair_windows(log)), len(pairs)

    def targets(self, batch: Batch) -> Targets:
        return Targets.after(batch, steps=0)

    @abstractmethod
    def loss(self, model: Trainable, targets: Targets, rank: RankingLoss) -> Tensor:
        """The loss, summed over the real targets."""


@dataclass(frozen=True, kw_only=True)
class OwnLoss(GradientDescent):
    """The `ModelConfig.way` of a model that minimises only its `Learner.own_loss`.

    It is trained in epochs on user–item pairs, as with `Pairs`, but without a sampler.
    """

    tables = ("model", "training")

    def loss(self, model: Trainable, targets: Targets, rank: RankingLoss) -> Tensor:
        return torch.as_tensor(model.own_loss(targets))


@dataclass(frozen=True, kw_only=True)
class Pairs(GradientDescent):
    """The `ModelConfig.way` of a model that learns from user–item pairs, as BPR-MF does.

    Each of a user's items is ranked above a sampler's negatives, whatever their order. A training
    window is one pair, so `batch.item` is the positive itself: read `batch.user` instead. Set
    `window = 1` on the model's class, so that evaluation also has windows of one slot.

    Attributes:
        sampler: The sampler of an experiment that names only the model. `full` is a softmax over
            the whole catalogue.
        sampler_settings: The sampler's settings in that experiment.
        default_loss: The loss of that experiment, if it is not the usual one.
        joint: With two domains, whether both are learnt at once, without pretraining.
    """

    tables = ("model", "sampler", "loss", "training")

    sampler: str = "full"
    sampler_settings: Mapping[str, Any] = field(default_factory=dict)
    default_loss: LossName | None = None
    joint: bool = False

    def loss(self, model: Trainable, targets: Targets, rank: RankingLoss) -> Tensor:
        return rank(model.encode(targets.batch), targets) + model.own_loss(targets)


@dataclass(frozen=True, kw_only=True)
class NextEvents(Pairs):
    """The `ModelConfig.way` of a sequential model, which is trained by next-item prediction.

    Each event of a window predicts the next one, which is ranked above a sampler's negatives. It
    takes the arguments of `Pairs`, as in `NextEvents(sampler="dns", default_loss="bpr")`.
    """

    smallest_batch = 1

    needs_order: bool = True

    def windows(self, log: Log, width: int, predicts: Domain) -> tuple[Ints, int]:
        windows, targets = with_targets(training_windows(log, width), log.within(predicts))
        if not targets:
            raise NextstopError(
                "No user has two training events to learn from, so there is no next one to predict."
            )
        return windows, targets

    def targets(self, batch: Batch) -> Targets:
        return Targets.after(batch)


@dataclass(frozen=True, kw_only=True)
class HiddenEvents(NextEvents):
    """Some events of a window are hidden, and each is predicted from all the others.

    Attributes:
        share: The share of the events before a window's last that is hidden, rounded. The last one
            always is, as in a request.
    """

    share: float = 0.2

    def windows(self, log: Log, width: int, predicts: Domain) -> tuple[Ints, int]:
        """Each also holds the event after its last. With two domains, the count is a mean."""
        windows, following = super().windows(log, width, predicts)
        hidden = (windows[:, 2] * self.share).round().sum() + len(windows)
        count = hidden * following / windows[:, 2].sum()
        windows[:, 2] += 1
        return windows, max(round(count), 1)

    def targets(self, batch: Batch) -> Targets:
        before_last = batch.rows < batch.rows[:, -1:]
        keys = torch.rand(batch.rows.shape, device=batch.rows.device) + ~before_last
        count = (before_last.sum(1, keepdim=True).double() * self.share).round()
        hidden = ~before_last | (keys.argsort(1).argsort(1) < count)
        each = Targets.after(replace(batch, hidden=hidden), steps=0)
        return replace(each, mask=each.mask & hidden, in_order=True)
