"""Which stored experiments still hold. Views and the report show these, and name the rest.

Results are held against the stored split and today's experiment settings. So while a data file
is being mended, the last good results stay together and readable.
"""

from dataclasses import dataclass, replace
from typing import Literal

from ..models import NextstopError
from ._settings.experiment import Shape, shape_of
from ._stage import Stage, Task
from ._stages import CONTENT_FEATURES, EVALUATION, EXPERIMENT_STAGES, SPLITS
from ._store import Key, Result
from ._workspace import Dataset


@dataclass(frozen=True)
class Standing:
    """One seed of one experiment. `task` is None if its settings can no longer be read."""

    experiment: str
    seed: int
    state: Literal["fresh", "stale", "failed", "unfinished"]
    reason: str = ""
    task: Task | None = None

    @property
    def oracle(self) -> bool:
        return self.task is not None and self.task.recipe.model.oracle

    def result(self, stage: Stage) -> Result | None:
        return stage.fresh(self.task) if self.task and self.state == "fresh" else None


def standings(dataset: Dataset) -> list[Standing]:
    """Every experiment and seed that has been run or tried, by name."""
    store = dataset.workspace.store
    splits = store.current(Key(dataset.name, SPLITS.name))
    if splits is None:
        return []
    content = store.current(Key(dataset.name, CONTENT_FEATURES.name))
    pinned = {SPLITS.name: splits, CONTENT_FEATURES.name: content or splits}
    task = Task(dataset, pinned={name: result.fingerprint for name, result in pinned.items()})
    keys = (key for stage in EXPERIMENT_STAGES for key in store.keys(dataset.name, stage.name))
    tried = sorted({(str(key.experiment), key.seed or 0) for key in keys})
    shape = shape_of(two_domains="source_items" in splits.facts, ordered=splits.facts["ordered"])
    return [_standing(task, name, seed, shape) for name, seed in tried]


def _standing(task: Task, name: str, seed: int, shape: Shape) -> Standing:
    try:
        task = task.of(task.dataset.workspace.experiment(name, shape), seed)
    except NextstopError as error:
        return Standing(name, seed, "stale", str(error))
    standing = Standing(name, seed, "fresh", task=task)
    if EVALUATION.fresh(task):
        return standing
    for stage in EXPERIMENT_STAGES:
        if message := stage.failure(task):
            return replace(standing, state="failed", reason=message)
    if stored := task.store.current(EVALUATION.key(task)):
        reason = "It failed a check." if stored.rejected else "Its data or settings have changed."
        return replace(standing, state="stale", reason=reason)
    return replace(standing, state="unfinished", reason="It is running, or was stopped.")
