"""What all stages share: how a result is fingerprinted, found fresh, built and checked."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from ...models import EpochLog, NextstopError, Recipe
from ...models.core import DamagedError, digest
from ...models.kernels import out_of_memory_explained
from ..settings import Experiment
from .checks import Check, CheckError, Outcome, passed, run_checks
from .results import Facts, Failure, Key, Result, Store
from .workspace import Dataset

OnEpoch = Callable[[Key, Recipe, EpochLog], None]

_OF_A_MODEL = ("source_encoder", "target_encoder", "trained_model", "evaluation", "recommendations")


@dataclass(frozen=True)
class Task:
    """What a stage is asked to work on.

    Attributes:
        inbox: The folder of a pack, whose finished results are taken instead of training.
        pinned: Maps a stage's name to a fingerprint to use in place of the one it has now.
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

    def members(self) -> list[Self]:
        """For a blend, the tasks of its members, which have its seed."""
        assert self.experiment is not None
        of_data = {k: v for k, v in self.pinned.items() if k not in _OF_A_MODEL}
        return [replace(self, experiment=each, pinned=of_data) for each in self.experiment.members]


class Materialized(NamedTuple):
    result: Result
    outcomes: list[Outcome]
    reused: bool


@dataclass(frozen=True, eq=False)
class Stage:
    """One step of the pipeline, which Dagster shows as an asset.

    Attributes:
        version: Raised only when the same inputs give other results.
        inputs: Returns, as JSON, the settings that decide the result besides the upstream stages.
        build: Writes the result's files into an empty folder, and returns facts about them.
        previews: The tables that are shown in the UI.
        per_seed: False if an experiment's seeds share one result, which is kept under the seed 0.
        is_needed: Whether a task has any use for it. If not, no run plans it or misses it.
        before: Builds other results that it is made of. This may change its fingerprint, and is
            done without its lock, so that several processes can share the work.
        publish: Called with each result once it is the current one.
        guards: The names and descriptions of checks that `build` makes before it acts. It records
            each one's fault as a fact of that name. A fault stops that act, but not the run.
        still_holds: Whether a stored result may be used again, where its fingerprint cannot tell.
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
    per_seed: bool = True
    is_needed: Callable[[Task], bool] = lambda task: True
    before: Callable[[Task], None] | None = None
    publish: Callable[[Task, Result], None] | None = None
    guards: Mapping[str, str] = field(default_factory=dict)
    still_holds: Callable[[Task, Result], bool] = lambda task, result: True

    def key(self, task: Task) -> Key:
        if not self.per_experiment:
            return Key(task.dataset.name, self.name)
        assert task.experiment is not None
        return Key(task.dataset.name, self.name, task.experiment.name, task.seed * self.per_seed)

    def fingerprint(self, task: Task) -> str:
        """A digest of all that decides the result, which leaves out the experiment's name."""
        return self._pinned(task).pinned[self.name]

    def _pinned(self, task: Task) -> Task:
        """The task with this stage's fingerprint and those above it, each computed only once."""
        if self.name in task.pinned:
            return task
        for stage in self.upstream:
            task = stage._pinned(task)
        upstream = [task.pinned[stage.name] for stage in self.upstream]
        return self._at(task, digest([self.name, self.version, self.inputs(task), upstream]))

    def find(self, task: Task) -> Result | None:
        """The result with today's fingerprint, even if it has failed a check."""
        return task.store.find(self.key(task), self.fingerprint(task))

    def stored(self, task: Task) -> Result | None:
        """The result for today's inputs and weights, unless it has failed a check.

        Its files are not read. If its manifest is damaged, `DamagedError` is raised.
        """
        result = self.find(task := self._pinned(task))
        if result is None or result.rejected:
            return None
        upstream = self._upstream_weights(task)
        if result.made_from is None:  # 0.1.0 stored it, so it holds until newer weights come
            return result if all(each.made_from is None for each in upstream.values()) else None
        same = all(result.made_from.get(name) == each.weights for name, each in upstream.items())
        return result if same else None

    def reusable(self, task: Task) -> Result | None:
        """The `stored` result, if its files are intact and it is not marked to be redone."""
        with suppress(DamagedError):
            if (result := self.stored(task)) and result.is_reusable():
                return result if self.still_holds(task, result) else None
        return None

    def fresh(self, task: Task) -> Result | None:
        """The `reusable` result, if it is also the current one. A run then has nothing to do."""
        task = self._pinned(task)
        is_current = task.store.pointer(self.key(task)) == task.pinned[self.name]
        return self.reusable(task) if is_current else None

    def failure(self, task: Task) -> str | None:
        """The error message of the last attempt, if that failed and had today's inputs."""
        failure = task.store.failure(self.key(task))
        if failure and failure.fingerprint == self.fingerprint(task):
            return failure.message
        return None

    def require(self, task: Task) -> Result:
        """Return the fresh result for a downstream stage to read, or raise if there is none."""
        if result := self.fresh(task):
            return result
        if failure := self.failure(task):
            raise NextstopError(f"Materialize {self.key(task)} first: it failed. {failure}")
        if stored := self.stored(task):
            stored.verify()
        raise NextstopError(
            f"Materialize {self.key(task)} first: it is missing, stale or has failed a check."
        )

    def materialize(self, task: Task) -> Materialized:
        """Make the result fresh. If that fails, the failure is noted and the old result stays."""
        for stage in self._ancestors():
            stage.require(task)
        if self.before and not self.reusable(task):
            with self._noting_failure(task):
                self.before(task)
        key, fingerprint = self.key(task), self.fingerprint(task)
        with task.store.lock(key, fingerprint):
            with self._noting_failure(pinned := self._at(task, fingerprint)):
                made = self._reuse(pinned) or self._draft(task, fingerprint)
            result = task.store.commit(key, fingerprint, made.result)
        if self.publish:
            self.publish(task, result)
        return made._replace(result=result)

    @contextmanager
    def _noting_failure(self, task: Task) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            task.store.fail(self.key(task), Failure(self.fingerprint(task), str(error)))
            raise

    def _at(self, task: Task, fingerprint: str) -> Task:
        """The task with this stage's `fingerprint` pinned, which saves computing it again."""
        return replace(task, pinned={**task.pinned, self.name: fingerprint})

    def _reuse(self, task: Task) -> Materialized | None:
        if (result := self.reusable(task)) is None:
            return None
        outcomes = run_checks(self.checks, result)
        return Materialized(result, outcomes, reused=True) if passed(outcomes) else None

    def _draft(self, task: Task, fingerprint: str) -> Materialized:
        upstream = {stage.name: stage.require(task) for stage in self._ancestors()}
        made_from = {name: each.weights for name, each in upstream.items() if each.weights}
        folder = _empty_draft(task.store.work(self.key(task), fingerprint), made_from)
        with ExitStack() as inputs, out_of_memory_explained():
            for each in upstream.values():
                inputs.enter_context(each.verified())
            facts = self.build(task, folder)
        result = Result.seal(folder, facts, made_from)
        outcomes = run_checks(self.checks, result)
        if not passed(outcomes):
            raise CheckError(outcomes)
        return Materialized(result, outcomes, reused=False)

    def _upstream_weights(self, task: Task) -> dict[str, Result]:
        """The stored upstream results that hold weights, by stage. Lost ones are left out."""
        found = {}
        for stage in (stage for stage in self._ancestors() if stage.per_experiment):
            with suppress(DamagedError):
                if (result := stage.find(task)) and result.weights:
                    found[stage.name] = result
        return found

    def _ancestors(self) -> list["Stage"]:
        """Every stage that this one depends on, in the order in which they run."""
        stages = (each for stage in self.upstream for each in (*stage._ancestors(), stage))
        return list(dict.fromkeys(stages))


def _empty_draft(work: Path, made_from: dict[str, str]) -> Path:
    """Make an empty folder to build in. Checkpoints stay unless they began from other weights."""
    mark = work / f"from-{digest(made_from)}"
    if any(other != mark for other in work.glob("from-*")):
        shutil.rmtree(work)
    shutil.rmtree(draft := work / "draft", ignore_errors=True)
    draft.mkdir(parents=True)
    mark.touch()
    return draft
