"""Tells which stored experiments are fresh. The views and the report show only those.

Results are compared with the stored split and with today's experiment settings, not with the data
files. So while a data file is being mended, the last good results stay together and readable.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

from ...models import NextstopError
from ...models.core import DamagedError
from ...models.training import Shape, shape_of
from ..store import Dataset, Key, Result, Stage, Task
from .content_features import CONTENT_FEATURES
from .evaluation import EVALUATION
from .order import EXPERIMENT_STAGES, experiment_stages
from .splits import SPLITS
from .tuning import TRIAL, TUNED_SETTINGS

_BEHIND_METRICS = {stage.name for stage in experiment_stages()[:-1]}
_CHANGED = "Its data or settings have changed, or this version corrects how it was computed."


@dataclass(frozen=True)
class Standing:
    """The state of one seed of one experiment. `task` is None if its settings are unreadable."""

    experiment: str
    seed: int
    state: Literal["fresh", "stale", "failed", "unfinished", "damaged"]
    reason: str = ""
    task: Task | None = None

    @property
    def track(self) -> str | None:
        return self.task.recipe.model.track if self.task else None

    @property
    def is_shown(self) -> bool:
        """Whether the views have its rows. A damaged seed still has those that are whole."""
        return self.state in ("fresh", "damaged")

    def needs(self, stage: Stage) -> bool:
        return self.task is not None and stage.is_needed(self.task)

    def result(self, stage: Stage) -> Result | None:
        """The result that `stage` stored for this seed, unless the seed is left out of views."""
        return stage.stored(self.task) if self.task and self.is_shown else None

    @property
    def needs_repair(self) -> bool:
        """Whether this seed finished with today's inputs, yet some of it must be built again."""
        if self.task is None:
            return False
        if self.verified().state == "damaged":
            return True
        found = EVALUATION.find(self.task)
        stages = experiment_stages(self.task)
        return found is not None and not all(stage.fresh(self.task) for stage in stages)

    def verified(self) -> "Standing":
        """Check this seed's files, and return a `damaged` copy if one is missing or changed."""
        if self.task is None:
            return self
        try:
            for stage in experiment_stages(self.task):
                if result := stage.stored(self.task):
                    result.verify()
                elif stage.name in _BEHIND_METRICS and self.state == "fresh":
                    raise DamagedError(f"{stage.key(self.task)} is missing or has failed a check.")
        except DamagedError as error:
            return replace(self, state="damaged", reason=str(error))
        return self


def attempted(dataset: Dataset) -> list[tuple[str, int]]:
    """The name and seed of every experiment that has a result or a failure, in sorted order."""
    store = dataset.workspace.store
    keys = (key for stage in EXPERIMENT_STAGES for key in store.keys(dataset.name, stage.name))
    found = {(str(key.experiment), key.seed or 0) for key in keys}
    keys = (
        key for stage in (TRIAL, TUNED_SETTINGS) for key in store.keys(dataset.name, stage.name)
    )
    only_searched = {str(key.experiment) for key in keys} - dict(found).keys()
    return sorted(found | {(name, 0) for name in only_searched})


def standings(dataset: Dataset) -> list[Standing]:
    """The state of each `attempted` seed. Only manifests are read: see `Standing.verified`."""
    store = dataset.workspace.store
    splits = store.current(Key(dataset.name, SPLITS.name))
    if splits is None:
        return []
    content = store.pointer(Key(dataset.name, CONTENT_FEATURES.name)) or splits.fingerprint
    task = Task(dataset, pinned={SPLITS.name: splits.fingerprint, CONTENT_FEATURES.name: content})
    shape = shape_of(
        two_domains="source_items" in splits.facts,
        ordered=splits.facts["ordered"],
        places=dataset.settings.has_coordinates,
    )
    found = [_standing(task, name, seed, shape) for name, seed in attempted(dataset)]
    renewed = {standing.experiment for standing in found if standing.is_shown}
    return [each if each.experiment in renewed else _as_stored(each, shape) for each in found]


def _as_stored(standing: Standing, shape: Shape) -> Standing:
    """A seed that its model's earlier version trained stays in view, until any is trained again."""
    task = standing.task
    if task is None or not task.recipe.model.earlier:
        return standing
    with suppress(NextstopError):
        experiment = task.dataset.workspace.experiment(standing.experiment, shape, earlier=True)
        if EVALUATION.stored(task := task.of(experiment, standing.seed)):
            return Standing(standing.experiment, standing.seed, "fresh", task=task)
    return standing


def _standing(task: Task, name: str, seed: int, shape: Shape) -> Standing:
    workspace, others = task.dataset.workspace, task.dataset.settings.experiment_names()
    try:
        task = task.of(workspace.experiment(name, shape, others=others), seed)
    except NextstopError as error:
        return Standing(name, seed, "stale", str(error))
    standing = Standing(name, seed, "fresh", task=task)
    try:
        if EVALUATION.stored(task):
            return standing
        found = EVALUATION.find(task)
    except DamagedError as error:
        return replace(standing, state="damaged", reason=str(error))
    for stage in experiment_stages(task):
        if message := stage.failure(task):
            return replace(standing, state="failed", reason=message)
    if found:
        reason = "It failed a check." if found.rejected else "Its weights have been trained again."
        return replace(standing, state="stale", reason=reason)
    if task.store.pointer(EVALUATION.key(task)):
        return replace(standing, state="stale", reason=_CHANGED)
    return replace(standing, state="unfinished", reason="It is running, or was stopped.")
