"""Which stored experiments still hold. Views and the report show these, and name the rest.

Results are held against the stored split and today's experiment settings. So while a data file
is being mended, the last good results stay together and readable.
"""

from dataclasses import dataclass, replace
from typing import Literal

from ...models import NextstopError
from ...models.core import DamagedError
from ...models.training import Shape, shape_of
from ..store import Dataset, Key, Result, Stage, Task
from .content_features import CONTENT_FEATURES
from .evaluation import EVALUATION
from .order import EXPERIMENT_STAGES
from .splits import SPLITS

_SHOWN = ("fresh", "damaged")
_BEHIND_FIGURES = {stage.name for stage in EXPERIMENT_STAGES[:-1]}
_CHANGED = "Its data or settings have changed, or this version corrects how it was computed."


@dataclass(frozen=True)
class Standing:
    """One seed of one experiment. `task` is None if its settings can no longer be read."""

    experiment: str
    seed: int
    state: Literal["fresh", "stale", "failed", "unfinished", "damaged"]
    reason: str = ""
    task: Task | None = None

    @property
    def oracle(self) -> bool:
        return self.task is not None and self.task.recipe.model.oracle

    def result(self, stage: Stage) -> Result | None:
        """What is `Stage.stored` of it, unless it is left out."""
        return stage.stored(self.task) if self.task and self.state in _SHOWN else None

    @property
    def needs_repair(self) -> bool:
        """Whether it was finished for today's inputs, and yet some of it has to be built again."""
        if self.task is None or self.verified().state == "damaged":
            return self.task is not None
        found = self.task.store.find(EVALUATION.key(self.task), EVALUATION.fingerprint(self.task))
        return found is not None and not all(stage.fresh(self.task) for stage in EXPERIMENT_STAGES)

    def verified(self) -> "Standing":
        """Itself or, if any of its files is not what was written, as `damaged`."""
        if self.task is None:
            return self
        try:
            for stage in EXPERIMENT_STAGES:
                if result := stage.stored(self.task):
                    result.verify()
                elif stage.name in _BEHIND_FIGURES and self.state == "fresh":
                    raise DamagedError(f"{stage.key(self.task)} is missing or has failed a check.")
        except DamagedError as error:
            return replace(self, state="damaged", reason=str(error))
        return self


def tried(dataset: Dataset) -> list[tuple[str, int]]:
    """Every experiment and seed that has been run or tried, by name."""
    store = dataset.workspace.store
    keys = (key for stage in EXPERIMENT_STAGES for key in store.keys(dataset.name, stage.name))
    return sorted({(str(key.experiment), key.seed or 0) for key in keys})


def standings(dataset: Dataset) -> list[Standing]:
    """How each that was `tried` stands. Only manifests are read: see `Standing.verified`."""
    store = dataset.workspace.store
    splits = store.current(Key(dataset.name, SPLITS.name))
    if splits is None:
        return []
    content = store.pointer(Key(dataset.name, CONTENT_FEATURES.name)) or splits.fingerprint
    task = Task(dataset, pinned={SPLITS.name: splits.fingerprint, CONTENT_FEATURES.name: content})
    shape = shape_of(two_domains="source_items" in splits.facts, ordered=splits.facts["ordered"])
    return [_standing(task, name, seed, shape) for name, seed in tried(dataset)]


def _standing(task: Task, name: str, seed: int, shape: Shape) -> Standing:
    try:
        task = task.of(task.dataset.workspace.experiment(name, shape), seed)
    except NextstopError as error:
        return Standing(name, seed, "stale", str(error))
    standing = Standing(name, seed, "fresh", task=task)
    try:
        if EVALUATION.stored(task):
            return standing
        found = task.store.find(EVALUATION.key(task), EVALUATION.fingerprint(task))
    except DamagedError as error:
        return replace(standing, state="damaged", reason=str(error))
    for stage in EXPERIMENT_STAGES:
        if message := stage.failure(task):
            return replace(standing, state="failed", reason=message)
    if found:
        reason = "It failed a check." if found.rejected else "Its weights have been trained again."
        return replace(standing, state="stale", reason=reason)
    if task.store.pointer(EVALUATION.key(task)):
        return replace(standing, state="stale", reason=_CHANGED)
    return replace(standing, state="unfinished", reason="It is running, or was stopped.")
