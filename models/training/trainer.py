"""From a recipe and a log to a fitted model: epochs, validation and checkpoints."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from time import perf_counter

import numpy as np
import torch
from torch import Tensor

from ..core import NextstopError
from ..data import Log, Query, Timeline, with_false_pairs
from ..evaluation import Evaluator, Measure, criterion, headline, validation_rows
from ..kernels import choose_device, out_of_memory_explained, seeded, tuned_for_steps
from ..recommenders import Learner, Model, query_vectors
from ..scoring import Vectors
from .blending import blended
from .capture import Learn, captured_or_eager
from .checkpoints import load_checkpoint, save_checkpoint
from .diagnostics import Probe
from .fitted import EpochLog, Fitted
from .guidance import Guidance
from .prerequisites import TEACHER, WARMUP, prerequisites
from .recipe import Recipe
from .step import Step
from .warm_start import WarmStart

OnEpoch = Callable[[EpochLog], None]
Stop = Callable[[Sequence[EpochLog]], bool]

# The random streams of one seed.
_WEIGHTS, _EPOCH, _PROBE = range(3)


@out_of_memory_explained()
def train(
    recipe: Recipe,
    log: Log,
    *,
    seed: int = 0,
    device: str = "auto",
    pretrained: Mapping[str, Fitted] | None = None,
    checkpoint: str | Path | None = None,
    on_epoch: OnEpoch | None = None,
    start: WarmStart | None = None,
    stop: Stop | None = None,
) -> Fitted:
    """Train a model on the log's training events, with early stopping on its validation events.

    Args:
        recipe: What to train, and how. See `Recipe.resolve`.
        log: The whole log, with each event's split in `Log.part`.
        seed: The seed of the initial weights and of all sampling.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where it is available.
        pretrained: Trained models that the recipe depends on, under the keys of
            `recipe.encoders()` or the names of a blend's members. Any that is missing is trained.
        checkpoint: A file that is written after each epoch, and resumed from if it exists.
            It must belong to this recipe, log and seed.
        on_epoch: Called with each epoch's `EpochLog`, after any checkpoint has been written, and
            also for the epochs of pretraining, a warm-up or a teacher. It may raise to abort.
        start: Weights to begin from, in place of random or pretrained ones.
        stop: Called after each epoch with the `EpochLog`s so far. If it returns true, training ends
            there as it does in early stopping.

    Returns:
        The model, in eval mode and with the weights that `Training.keep` selects, and its epochs.

    Raises:
        SettingError: If the log lacks something that the recipe needs, or there is no such device.
        NextstopError: If there are no events to train on or to pick an epoch with, the loss is not
            finite, or the GPU runs out of memory.
    """
    recipe.require(log.offers())
    chosen, rows = choose_device(device), log.training()
    if not len(rows.item):
        raise NextstopError("There are no training rows. Give the training part a larger share.")
    if log.facets.domains and len(np.unique(rows.within("target"))) < 2:
        raise NextstopError("Only one of the two domains has training rows. Change the split.")
    if recipe.members:
        members = {
            name: (pretrained or {}).get(name) or train(each, log, seed=seed, device=device)
            for name, each in recipe.members
        }
        return blended(recipe, members, log, seed, chosen)
    trained = {name: fit for name, fit in (pretrained or {}).items() if name in recipe.encoders()}
    for role, first in prerequisites(recipe):
        if role not in trained:
            trained[role] = train(
                first, log, seed=seed, device=device, pretrained=trained, on_epoch=on_epoch
            )
    if recipe.training.false_pairs:
        rows = with_false_pairs(rows, recipe.training.false_pairs, seed)
    with seeded(chosen, seed, _WEIGHTS):
        model = recipe.build(log.catalogue)
        model.fit(rows)
    encoders = {name: fit.model.to(chosen).eval() for name, fit in trained.items()}
    for encoder in encoders.values():
        _require_same_catalogue(encoder, model)
    if TEACHER in encoders:
        model.learn_from(_teacher_vectors(encoders.pop(TEACHER), rows), rows)
    model.to(chosen)
    if not isinstance(model, Learner):
        return Fitted(recipe, seed, chosen.type, model.eval(), [], 0)
    if start:
        with seeded(chosen, seed, _WEIGHTS):
            start.fill(model, recipe)
    elif recipe.training.warm_start and WARMUP in encoders:
        model.load_state_dict(encoders[WARMUP].state_dict())
    elif recipe.training.warm_start and encoders:
        model.start_from(encoders)
    step = Step(recipe, model, Timeline(rows.only(model.reads), chosen, recipe.training.predicts))
    loop = _Loop(recipe, step, log, seed, encoders)
    with tuned_for_steps():
        loop.run(Path(checkpoint) if checkpoint else None, on_epoch, stop)
    return Fitted(recipe, seed, chosen.type, model.eval(), loop.epochs, loop.best_epoch())


class _Loop:
    """Epochs, validation, early stopping and checkpoints."""

    def __init__(
        self, recipe: Recipe, step: Step, log: Log, seed: int, encoders: Mapping[str, Model]
    ) -> None:
        self.settings, self.step, self.seed = recipe.training, step, seed
        self.guidance = Guidance(step, log, encoders)
        self.device = step.train.device
        self.evaluator = Evaluator(log, self.device)
        self.queries = validation_rows(log, self.settings.valid_queries)
        self.epochs: list[EpochLog] = []
        self.best: dict[str, Tensor] = {}
        self.average = deepcopy(step.model) if self.settings.averaging else step.model
        self.learn: Learn | None = None
        with seeded(self.device, seed, _PROBE):
            self.probe = Probe(step)

    def run(self, checkpoint: Path | None, on_epoch: OnEpoch | None, stop: Stop | None) -> None:
        """Train until done, and leave the kept epoch's weights in the model."""
        if checkpoint and checkpoint.exists():
            self._resume(checkpoint)
        while not (self._finished() or (stop and self.epochs and stop(self.epochs))):
            self.epochs.append(self._epoch(len(self.epochs) + 1))
            if self.best_epoch() == len(self.epochs):
                self.best = {k: v.clone() for k, v in self.average.state_dict().items()}
            if checkpoint:
                self._save(checkpoint)
            if on_epoch:
                on_epoch(self.epochs[-1])
        self.step.model.load_state_dict(self.best)

    def best_epoch(self) -> int:
        return len(self.epochs) if self.settings.keep == "last" else self._peak()

    def _peak(self) -> int:
        return max(self.epochs, key=lambda epoch: epoch.merit or 0).epoch

    def _finished(self) -> bool:
        done, patience = len(self.epochs), self.settings.patience
        return done >= self.settings.epochs or bool(done and 0 < patience <= done - self._peak())

    def _epoch(self, number: int) -> EpochLog:
        # The offset keeps this epoch's random stream apart from those of the prerequisites' epochs.
        stream = number + self.settings.warmup_epochs + self.settings.pretrain_epochs
        started = perf_counter()
        with seeded(self.device, self.seed, _EPOCH, stream):
            learn = self._prepare()
            losses = self.step.epoch(learn, number).cpu()
        seconds = perf_counter() - started
        if not losses.isfinite().all():
            at = int(losses.isfinite().int().argmin()) + 1
            raise NextstopError(
                f"The loss is not finite at epoch {number}, step {at}. "
                "Lower training.learning_rate."
            )
        self._update_average(number)
        valid_ndcg, valid_recall = self._validate()
        with seeded(self.device, self.seed, _PROBE, stream):
            diagnostics = self.probe.measure()
        targets = self.step.targets_per_epoch
        loss = float(losses.double().sum()) / targets
        results = loss, valid_ndcg, seconds, targets, diagnostics, valid_recall
        captured = learn is not self.step
        return EpochLog(number, *results, self.device.type, self.step.precision, captured)

    def _prepare(self) -> Learn:
        """Tell the sampler and the model that an epoch starts. Returns what takes its steps."""
        step = self.step
        if step.sampler is not None:
            losses = [epoch.loss for epoch in self.epochs]
            step.sampler.train().start_epoch(self.guidance.epoch(losses))
        step.model.train().start_epoch()
        if self.learn is None:
            with seeded(self.device, self.seed):
                self.learn = captured_or_eager(step) if step.on_gpu else step
        return self.learn

    @torch.no_grad()
    def _update_average(self, number: int) -> None:
        """Update the moving average. Its decay starts low, since early weights still move far."""
        if decay := self.settings.averaging:
            average, model = self.average, self.step.model
            for mean, weight in zip(average.parameters(), model.parameters(), strict=True):
                mean.lerp_(weight, 1 - min(decay, (number - 1) / (number + 2)))
            for copy, buffer in zip(average.buffers(), model.buffers(), strict=True):
                copy.copy_(buffer)

    def _validate(self) -> tuple[float | None, float | None]:
        """Validation NDCG@10, and the metric that picks the epoch if that is a different one."""
        log = self.evaluator.log
        ranks = self.evaluator.rank(self.average, self.queries, brief=True)
        name = headline(log.repeats, log.held_out)
        usual, picking = Measure("ndcg", 10, (name,)), criterion(log.repeats, log.held_out)
        ndcg = usual.of(ranks)
        if ndcg is None and (self.settings.keep == "best" or self.settings.patience):
            remedy = 'Enlarge that part, or set training.keep = "last" and patience = 0.'
            if len(self.queries):
                remedy = (
                    "Each is at an item that its user had before. Set repeats = true, or "
                    "behaviours.merge_minutes if one visit has several rows."
                )
            raise NextstopError(
                f"There are no validation events in the slice {name!r} to pick an epoch with. "
                + remedy
            )
        return ndcg, None if picking == usual else picking.of(ranks)

    def _save(self, path: Path) -> None:
        tensors = self.step.state() | {f"best.{name}": t for name, t in self.best.items()}
        if self.settings.averaging:
            tensors |= self.average.state_dict(prefix="average.")
        save_checkpoint(path, tensors, self.epochs)

    def _resume(self, path: Path) -> None:
        tensors, self.epochs = load_checkpoint(path)
        self.step.restore(tensors)
        self.best = _under("best.", tensors)
        if self.settings.averaging:
            self.average.load_state_dict(_under("average.", tensors))


def _under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {k.removeprefix(prefix): t for k, t in tensors.items() if k.startswith(prefix)}


def _teacher_vectors(teacher: Model, train: Log) -> Vectors:
    """The teacher's vectors of each history and each item. An item it never saw gets zeros."""
    users, items = query_vectors(teacher, Query.latest(Timeline(train, teacher.popularity.device)))
    return Vectors(users, items * (teacher.popularity > 0).unsqueeze(1))


def _require_same_catalogue(pretrained: Model, model: Model) -> None:
    if not torch.equal(pretrained.popularity.cpu(), model.popularity.cpu()):
        raise NextstopError(
            "The pretrained encoder was built on other training rows or another numbering of the "
            "items. Pretrain it again on this log."
        )
