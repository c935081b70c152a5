"""What all stages share: fingerprints, freshness, and build → check → store."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from ..models import EpochLog, NextstopError, Recipe
from ._checks import Check, CheckError, Outcome, passed, run_checks
from ._settings.experiment import Experiment
from ._store import Facts, Failure, Key, Result, Store
from ._workspace import Dataset

OnEpoch = Callable[[Key, Recipe, EpochLog], None]


@dataclass(frozen=True)
class Task:
    """What a stage is asked to work on.

    Attributes:
        inbox: A pack whose finished results are taken instead of training.
        pinned: Stage → a fingerprint to assume, in place of the one that its inputs give now.
    """

    dataset: Dataset
    experiment: Experiment | None = None
    seed: int = 0
    device: str = "auto"
    inbox: Path | None = None
    on_epoch: OnEpoch | None = None
    pinned: Mapping[str, str] = field(default_factory=dict)

    @property
    def store(self) -> Store:
        return self.dataset.workspace.store

    @property
    def recipe(self) -> Recipe:
        assert self.experiment is not None
        return self.experiment.recipe

    def of(self, experiment: Experiment, seed: int) -> Self:
        return replace(self, experiment=experiment, seed=seed)


class Materialized(NamedTuple):
    result: Result
    outcomes: list[Outcome]
    reused: bool


@dataclass(frozen=True, eq=False)
class Stage:
    """One asset.

    Attributes:
        version: Raised only when the same inputs give other results.
        inputs: The settings that decide its result, as JSON, besides its upstream stages.
        build: Writes the result's files into an empty folder, and returns facts about them.
        previews: The tables that are shown in the UI.
        publish: Called with each result once it is the current one.
    """

    name: str
    description: str
    version: int
    upstream: tuple["Stage", ...]
    inputs: Callable[[Task], object]
    build: Callable[[Task, Path], Facts]
    checks: tuple[Check, ...]
    previews: tuple[str, ...] = ()
    per_experiment: bool = False
    publish: Callable[[Task, Result], None] | None = None

    def key(self, task: Task) -> Key:
        if not self.per_experiment:
            return Key(task.dataset.name, self.name)
        assert task.experiment is not None
        return Key(task.dataset.name, self.name, task.experiment.name, task.seed)

    def fingerprint(self, task: Task) -> str:
        """What the result should be made from. No name of a file or an experiment is part of it."""
        if self.name in task.pinned:
            return task.pinned[self.name]
        above = [stage.fingerprint(task) for stage in self.upstream]
        return digest([self.name, self.version, self.inputs(task), above])

    def fresh(self, task: Task) -> Result | None:
        """The stored result, unless it is stale or has failed a check."""
        result = task.store.current(self.key(task))
        good = result and not result.rejected and result.fingerprint == self.fingerprint(task)
        return result if good else None

    def failure(self, task: Task) -> str | None:
        """Why the last try with these same inputs failed, if it did."""
        failure = task.store.failure(self.key(task))
        return (
            failure.message if failure and failure.fingerprint == self.fingerprint(task) else None
        )

    def require(self, task: Task) -> Result:
        """The fresh result, for a stage below to read."""
        if result := self.fresh(task):
            return result
        failure = self.failure(task)
        cause = (
            f"it failed. {failure}" if failure else "it is missing, stale or has failed a check."
        )
        raise NextstopError(f"Materialize {self.key(task)} first: {cause}")

    def verified(self, task: Task) -> Result:
        """`require`, once its files have been found as they were written."""
        if not (result := self.require(task)).is_sound():
            files = ", ".join(map(str, result.damaged_files()))
            raise NextstopError(f"{files} is missing or has changed. `nextstop run` rebuilds it.")
        return result

    def materialize(self, task: Task) -> Materialized:
        """Make the result fresh. If that fails, the failure is noted and the old result stays."""
        for stage in self._ancestors():
            stage.verified(task)
        key, fingerprint = self.key(task), self.fingerprint(task)
        with task.store.lock(key, fingerprint):
            try:
                made = self._reuse(task, fingerprint) or self._draft(task, fingerprint)
            except Exception as error:
                task.store.fail(key, Failure(fingerprint, str(error)))
                raise
            result = task.store.commit(key, fingerprint, made.result)
        if self.publish:
            self.publish(task, result)
        return made._replace(result=result)

    def _reuse(self, task: Task, fingerprint: str) -> Materialized | None:
        result = task.store.find(self.key(task), fingerprint)
        if result is None or result.rejected:
            return None
        outcomes = run_checks(self.checks, result)
        return Materialized(result, outcomes, reused=True) if passed(outcomes) else None

    def _draft(self, task: Task, fingerprint: str) -> Materialized:
        folder = task.store.work(self.key(task), fingerprint) / "draft"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        result = Result.seal(folder, self.build(task, folder))
        outcomes = run_checks(self.checks, result)
        if not passed(outcomes):
            raise CheckError(outcomes)
        return Materialized(result, outcomes, reused=False)

    def _ancestors(self) -> Iterator["Stage"]:
        """Every stage above, the topmost first."""
        above = (each for stage in self.upstream for each in (*stage._ancestors(), stage))
        return iter(dict.fromkeys(above))


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
