"""Taking datasets through their stale work, and keeping account of it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...assets import Report, Workspace
from ...assets.adding import dataset_names
from ...assets.live import Seal, seal
from ...assets.report import REPORT, read_report
from ...assets.settings import Experiment
from ...assets.store import Dataset, Key, Task
from ...models import EpochLog, NextstopError, Recipe
from ..cluster import Cluster, queue_of, require_services
from ..plan import Work, by_seed, data_work, experiment_work, repairs, report_work
from ..request import Request, ask_to_retrain, listed
from .sharing import share_of_threads, usual_jobs

if TYPE_CHECKING:
    from dagster import DagsterInstance


class Observer:
    """Is told of progress. This one ignores it: extend it."""

    def started(self, work: Work) -> None: ...

    def epoch(self, work: Work, seed: int, recipe: Recipe, epoch: EpochLog) -> None:
        """`recipe` is the experiment's, or that of an encoder which is trained before it."""

    def finished(self, work: Work, failure: str | None) -> None: ...


@dataclass
class Summary:
    """What `run` or `unpack` did.

    Attributes:
        done: The Dagster runs that succeeded.
        failures: A message for each that did not, and for each setting that was refused.
        reports: Dataset → its fresh report.
        study: The title of the study that was run, if one was.
    """

    done: list[Work] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    reports: dict[str, Report] = field(default_factory=dict)
    study: str | None = None


@dataclass
class Runner:
    """Executes work through Dagster. One failure stops only what depends on it.

    Attributes:
        jobs: How many experiments are built at once on this machine. None: as many as pay.
    """

    workspace: Workspace
    observer: Observer = field(default_factory=Observer)
    device: str = "auto"
    inbox: Path | None = None
    instance: "DagsterInstance | None" = None
    summary: Summary = field(default_factory=Summary)
    jobs: int | None = 1

    def run(self, datasets: Sequence[str], request: Request) -> Summary:
        for dataset, experiments in self.resolve(datasets, request):
            self.seal(dataset)
            self.update(dataset, experiments, repair=not (request.experiments or request.study))
        return self.summary

    def seal(self, dataset: Dataset) -> None:
        """Take in the live events so far. If that fails, the work goes on with the earlier ones."""
        with self.guarded():
            self.summary.warnings += seal(dataset)

    def update(
        self, dataset: Dataset, experiments: list[Experiment], *, repair: bool = False
    ) -> None:
        """The data, then each experiment, then if asked any damaged others, then the report."""
        with self.guarded(), Seal.of(dataset).held():
            if not self.execute(data_work(dataset)):
                return
            if Cluster.configured():
                seeds = by_seed(experiments)
                self._execute_together([w for e in seeds if (w := experiment_work(dataset, e))])
            elif (jobs := self.jobs or usual_jobs(dataset, experiments, self.device)) > 1:
                with share_of_threads(jobs):
                    self._execute_side_by_side(dataset, experiments, jobs)
            else:
                for experiment in experiments:
                    self.execute(experiment_work(dataset, experiment))
            for experiment in repairs(dataset, besides=experiments) if repair else ():
                self.execute(experiment_work(dataset, experiment))
            if self.execute(report_work(dataset)) and (report := REPORT.fresh(Task(dataset))):
                self.summary.reports[dataset.name] = read_report(Task(dataset), report)

    def execute(self, work: Work | None) -> bool:
        """Whether `work` is now done."""
        if work is None:
            return True
        from ..orchestration import execute  # Dagster is slow to load, and often not needed

        instance, on_epoch = self.dagster(), partial(self._on_epoch, work)
        self.observer.started(work)
        return self._note(work, execute(work, instance, on_epoch, **self._options()))

    def dagster(self) -> "DagsterInstance":
        from ..history import open_instance

        if self.instance is None and (cluster := Cluster.configured()):
            require_services(cluster, queue_of(self.device, per_experiment=True))
        self.instance = self.instance or open_instance(self.workspace)
        return self.instance

    def _execute_together(self, works: list[Work]) -> None:
        if works:
            from ..orchestration import execute_together

            instance = self.dagster()
            for work in works:
                self.observer.started(work)
            for work, failure in execute_together(works, instance, self._options()):
                self._note(work, failure)

    def _execute_side_by_side(
        self, dataset: Dataset, experiments: list[Experiment], jobs: int
    ) -> None:
        """The quick ones go last, where they fill the gaps."""
        seeds = sorted(by_seed(experiments), key=lambda each: not each.recipe.trains)
        works = [work for each in seeds if (work := experiment_work(dataset, each))]
        if len(works) < 2:
            self.execute(next(iter(works), None))
            return
        from ..orchestration import execute_side_by_side

        for work, failure in execute_side_by_side(
            works,
            self.dagster(),
            self._options(),
            jobs=jobs,
            on_start=self.observer.started,
            on_epoch=self._on_epoch,
        ):
            self._note(work, failure)

    def _on_epoch(self, work: Work, key: Key, recipe: Recipe, epoch: EpochLog) -> None:
        self.observer.epoch(work, key.seed or 0, recipe, epoch)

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
        for name in dataset_names(self.workspace, listed(datasets)):
            with self.guarded():
                dataset = self.workspace.dataset(name)
                experiments, study = request.resolve(dataset)
                if study:
                    study.remember(dataset)
                    self.summary.study = study.name
                if request.retrain:
                    ask_to_retrain(dataset, experiments)
                resolved.append((dataset, experiments))
        return resolved
