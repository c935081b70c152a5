"""Bringing a workspace up to date: `run`, `pack` and `unpack`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..assets.demo import dataset_names
from ..assets.packing import inspect_pack, pack_tasks
from ..assets.report import REPORT
from ..assets.settings.experiment import Experiment
from ..assets.stage import Task
from ..assets.store import Key, Result
from ..assets.workspace import Dataset, Workspace
from ..models import EpochLog, NextstopError, Recipe
from ..models.devices import choose_device
from ..models.pack import Job
from .cluster import Cluster, queue_of
from .plan import Work, data_work, experiment_work, report_work
from .request import Request

if TYPE_CHECKING:
    from dagster import DagsterInstance


class Observer:
    """Is told of progress. This one ignores it."""

    def started(self, work: Work) -> None: ...

    def epoch(self, key: Key, recipe: Recipe, epoch: EpochLog) -> None: ...

    def finished(self, work: Work, failure: str | None) -> None: ...


@dataclass
class Summary:
    """What a command did. `reports` holds each dataset's fresh report, with its leaderboard."""

    done: list[Work] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    reports: dict[str, Result] = field(default_factory=dict)
    study: str | None = None


@dataclass
class Runner:
    """Executes work through Dagster. One failure stops only what depends on it."""

    workspace: Workspace
    observer: Observer = field(default_factory=Observer)
    device: str = "auto"
    inbox: Path | None = None
    instance: "DagsterInstance | None" = None
    summary: Summary = field(default_factory=Summary)

    def update(self, dataset: Dataset, experiments: list[Experiment]) -> None:
        """The data, then each experiment, then the report."""
        with self.guarded():
            if not self.execute(data_work(dataset)):
                return
            if Cluster.configured():
                seeds = (replace(e, seeds=(seed,)) for e in experiments for seed in e.seeds)
                self._execute_together([w for e in seeds if (w := experiment_work(dataset, e))])
            else:
                for experiment in experiments:
                    self.execute(experiment_work(dataset, experiment))
            if self.execute(report_work(dataset)) and (report := REPORT.fresh(Task(dataset))):
                self.summary.reports[dataset.name] = report

    def execute(self, work: Work | None) -> bool:
        """Whether `work` is now done."""
        if work is None:
            return True
        from .jobs import execute  # Dagster takes seconds to load, and is often not needed.

        instance = self.dagster()
        self.observer.started(work)
        return self._note(work, execute(work, instance, self.observer.epoch, **self._options()))

    def dagster(self) -> "DagsterInstance":
        from .jobs import open_instance

        if self.instance is None and (cluster := Cluster.configured()):
            from .cluster.executor import require_services

            require_services(cluster, queue_of(self.device, per_experiment=True))
        self.instance = self.instance or open_instance(self.workspace)
        return self.instance

    def _execute_together(self, works: list[Work]) -> None:
        if works:
            from .jobs import execute_together

            instance = self.dagster()
            for work in works:
                self.observer.started(work)
            for work, failure in execute_together(works, instance, self._options()):
                self._note(work, failure)

    def _options(self) -> dict[str, Any]:
        inbox = str(self.inbox.resolve()) if self.inbox else None
        return {"home": str(self.workspace.root), "device": self.device, "inbox": inbox}

    def _note(self, work: Work, failure: str | None) -> bool:
        self.observer.finished(work, failure)
        if failure:
            self.summary.failures.append(f"{work}: {failure}")
        else:
            self.summary.done.append(work)
        return not failure

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Note a user's mistake as a failure, and go on with the next dataset."""
        try:
            yield
        except (NextstopError, OSError) as error:
            self.summary.failures.append(str(error))

    def resolve(
        self, datasets: Sequence[str], request: Request
    ) -> list[tuple[Dataset, list[Experiment]]]:
        """Read all settings before any training, so that a mistake is told at once."""
        resolved = []
        for name in dataset_names(self.workspace, list(datasets)):
            with self.guarded():
                dataset = self.workspace.dataset(name)
                experiments, study = request.resolve(dataset)
                if study:
                    study.remember(dataset)
                    self.summary.study = study.name
                resolved.append((dataset, experiments))
        return resolved


def run(
    workspace: Workspace,
    datasets: Sequence[str] = (),
    request: Request | None = None,
    *,
    device: str = "auto",
    observer: Observer | None = None,
    instance: "DagsterInstance | None" = None,
) -> Summary:
    """Materialize what is stale in `datasets`, by default all. Failures are in the summary."""
    if not Cluster.configured():  # there, the devices are the workers'
        choose_device(device)
    runner = Runner(workspace, observer or Observer(), device, instance=instance)
    for dataset, experiments in runner.resolve(datasets, request or Request()):
        runner.update(dataset, experiments)
    return runner.summary


def pack(
    workspace: Workspace,
    folder: Path,
    datasets: Sequence[str] = (),
    request: Request | None = None,
    *,
    observer: Observer | None = None,
) -> list[Job]:
    """Build the data if it is stale, and write the training that `run` would do into `folder`."""
    runner, tasks = Runner(workspace, observer or Observer()), []
    for dataset, experiments in runner.resolve(datasets, request or Request()):
        runner.execute(data_work(dataset))
        tasks += [Task(dataset, each, seed) for each in experiments for seed in each.seeds]
    if runner.summary.failures:
        raise NextstopError("\n".join(runner.summary.failures))
    return pack_tasks(folder, tasks)


def unpack(workspace: Workspace, folder: Path, *, observer: Observer | None = None) -> Summary:
    """Record a pack's finished results through the assets and their checks."""
    arrivals = inspect_pack(workspace, folder)
    runner = Runner(workspace, observer or Observer(), inbox=folder)
    runner.summary.failures += arrivals.refused
    runner.summary.warnings += [f"{job} has not finished." for job in arrivals.unfinished]
    if not (arrivals.ready or arrivals.refused):
        raise NextstopError(f"No job has finished. Run `python -m nextstop.models {folder}` first.")
    for name in dict.fromkeys(task.dataset.name for task in arrivals.ready):
        own = [task for task in arrivals.ready if task.dataset.name == name]
        experiments = [
            replace(task.experiment, seeds=(task.seed,)) for task in own if task.experiment
        ]
        runner.update(own[0].dataset, experiments)
    return runner.summary
