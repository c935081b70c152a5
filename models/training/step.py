"""One training step, from window numbers to updated weights.

Shapes: B windows, each of L slots (a slot holds one event), n negatives for each slot.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..data import Targets, Timeline
from ..kernels import LazyAdamW, choose_precision, needs_fixed_shapes
from ..recommenders import GradientDescent, Learner, item_vectors
from ..samplers import Negatives
from ..scoring import Scorer, loss_named
from .recipe import Recipe

_SHORTEST_PIECE = 8


class Step:
    """Holds all that training changes, and takes steps.

    A step has fixed shapes and reads nothing on the host, batch assembly and sampling included.
    So on CUDA it can be captured as one graph.
    """

    def __init__(self, recipe: Recipe, model: Learner, train: Timeline) -> None:
        self.model, self.train, self.loss_name = model, train, recipe.loss
        self.loss = loss_named(recipe.loss, len(train.drawable()), recipe.training.calibration)
        way = recipe.model.configured_way()
        assert isinstance(way, GradientDescent)
        self.way, self.ranks, settings = way, recipe.sampler is not None, recipe.training
        self.settings = settings
        windows, self.targets_per_epoch = way.windows(train.log, model.window, settings.predicts)
        self.width = int(windows[:, 2].max())
        mostly_padding = windows[:, 2].mean() < self.width / 2
        self.in_pieces = mostly_padding and not needs_fixed_shapes(train.device)
        self.sampler = recipe.sampler.build(train) if recipe.sampler else None
        if recipe.sampler and self.sampler is not None:
            if recipe.sampler.reads_vectors:
                self.sampler.allocate(item_vectors(model, train).shape[1])
            self.sampler.to(train.device)
        # One more, empty window fills up the last batches.
        self.windows = torch.tensor(np.pad(windows, ((0, 1), (0, 0))), device=train.device)
        steps = max(-(-len(windows) // settings.batch_size), settings.min_steps)
        self.batch_size = max(-(-len(windows) // steps), way.smallest_batch)
        self.on_gpu = train.device.type == "cuda"
        asked = settings.precision if way.allows_bfloat16 else "float32"
        full_softmax = self.ranks and self.sampler is None
        self.precision = choose_precision(asked, train.device, full_softmax=full_softmax)
        rate: float | Tensor = settings.learning_rate
        if settings.schedule != "constant":  # a captured step sees a change only in a tensor
            rate = torch.tensor(rate, device=train.device)
        self.optimizer = LazyAdamW(model.parameters(), rate, settings.weight_decay)

    def epoch(self, learn: Callable[[Tensor], Tensor], number: int) -> Tensor:
        """Have `learn` take each step of the epoch `number`, from 1. Returns the steps' losses."""
        batches, settings, losses = self.shuffled_batches(), self.settings, []
        for done, batch in enumerate(batches):
            if isinstance(self.optimizer.rate, Tensor):  # the schedule is linear
                left = 1 - (number - 1 + done / len(batches)) / settings.epochs
                self.optimizer.rate.fill_(settings.learning_rate * left)
            losses.append(learn(batch))
        return torch.stack(losses)

    def shuffled_batches(self) -> Tensor:
        """[steps, B] window numbers for one epoch. Each batch has at least one real window."""
        count = len(self.windows) - 1
        steps = -(-count // self.batch_size)
        order = torch.full((steps * self.batch_size,), count)
        balanced = self.settings.balance_users
        order[:count] = self._drawn_by_user() if balanced else torch.randperm(count)
        return order.view(self.batch_size, steps).T.contiguous().to(self.train.device)

    def _drawn_by_user(self) -> Tensor:
        """As many windows as there are, each drawn from a user who is drawn first."""
        sequence = self.windows[:-1, 0].cpu()
        sizes: Tensor = sequence.unique_consecutive(return_counts=True)[1]
        user = torch.randint(len(sizes), sequence.shape)
        first = (sizes.cumsum(0) - sizes)[user]
        return first + torch.randint(2**40, sequence.shape) % sizes[user]

    def targets(self, numbers: Tensor) -> Targets:
        return self._targets(self.windows[numbers], self.width)

    def _targets(self, windows: Tensor, width: int) -> Targets:
        batch, lead = self.train.batch(windows, width), self.model.lead_minutes
        return self.way.targets(batch if lead is None else batch.asked_before_next(lead))

    def pieces(self, numbers: Tensor) -> list[Targets]:
        """The batch's targets. On a CPU, windows are grouped by length to save on padding."""
        if not self.in_pieces:
            return [self.targets(numbers)]
        windows = self.windows[numbers]
        windows = windows[windows[:, 2] > 0]
        size = windows[:, 2].clamp(min=_SHORTEST_PIECE).log2().ceil()
        groups = (windows[size == each] for each in size.unique())
        return [self._targets(each, int(each[:, 2].max())) for each in groups]

    def total_loss(self, targets: Targets) -> Tensor:
        """The loss summed over the real targets."""
        return self.way.loss(self.model, targets, self._ranking_loss)

    def _ranking_loss(self, scorer: Scorer, targets: Targets) -> Tensor:
        with torch.no_grad():
            negatives = None if self.sampler is None else self.sampler.draw(scorer, targets)
            if negatives and self.train.warm is not None:  # a plug-in may draw in its own way
                weight = negatives.weight * self.train.is_warm(negatives.items)
                negatives = negatives._replace(weight=weight)
        total = torch.stack([self._head_loss(head, targets, negatives) for head in scorer.heads()])
        drawn = negatives.items if negatives else None
        return total.sum() + scorer.penalty(targets, drawn)

    def _head_loss(self, scorer: Scorer, targets: Targets, negatives: Negatives | None) -> Tensor:
        if negatives is None:
            return scorer.softmax_loss(targets)
        assert self.sampler is not None
        shared = negatives.items.shape[1] < targets.item.shape[1]
        if shared and negatives.mix is None and self.loss_name == "softmax":
            own_weight = self.sampler.positive_weight(targets)
            return scorer.sampled_softmax(
                targets, negatives.items[:, 0], negatives.weight, own_weight
            )
        positive, negative = _logits(scorer, targets.item.unsqueeze(-1), negatives.items)
        if negatives.mix is not None:
            negative = negative.lerp(positive, negatives.mix)
        if self.loss_name == "logq":
            positive = positive - self.sampler.log_chances(targets.item.unsqueeze(-1))
            negative = negative - self.sampler.log_chances(negatives.items)
        return (self.loss(positive[..., 0], negative, negatives.weight) * targets.mask).sum()

    def __call__(self, numbers: Tensor) -> Tensor:
        """Learn from the windows `numbers` [B], and return their summed loss."""
        self.optimizer.zero_grad()
        pieces = self.pieces(numbers)
        mixed = self.precision == "bfloat16"
        with torch.autocast(numbers.device.type, torch.bfloat16, mixed, cache_enabled=False):
            total = torch.stack([self.total_loss(targets) for targets in pieces]).sum()
        count = torch.stack([targets.mask.sum() for targets in pieces]).sum()
        (total / count.clamp(min=1)).backward()
        self.optimizer.update()
        return total.detach()

    def state(self) -> dict[str, Tensor]:
        """The live tensors of the model, the sampler and the optimiser."""
        tensors = self.model.state_dict(prefix="model.")
        if self.sampler is not None:
            tensors |= self.sampler.state_dict(prefix="sampler.")
        for number, moments in self.optimizer.moments.items():
            tensors |= {f"optimizer.{number}.{k}": value for k, value in moments._asdict().items()}
        return tensors

    def restore(self, saved: dict[str, Tensor]) -> None:
        """Return to a `state`. Call it before a capture: it may add to the optimiser's tensors."""
        for key in saved:
            if key.startswith("optimizer."):
                self.optimizer.moments_of(int(key.split(".")[1]))
        self.overwrite(saved)

    def overwrite(self, saved: dict[str, Tensor]) -> None:
        """Copy `saved` into the live tensors. Moments that it lacks start from zero."""
        for name, tensor in self.state().items():
            tensor.copy_(saved[name] if name in saved else torch.zeros_like(tensor))


def _logits(scorer: Scorer, positives: Tensor, negatives: Tensor) -> tuple[Tensor, Tensor]:
    """The logits of `positives` [B, L, 1] and of `negatives` [B, L or 1, n]."""
    if negatives.shape[1] < positives.shape[1]:
        return scorer.candidates(positives).float(), scorer.shared(negatives[:, 0]).float()
    logits = scorer.candidates(torch.cat([positives, negatives], -1)).float()
    return logits[..., :1], logits[..., 1:]
