"""Taking datasets through their stale work, and keeping account of it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...assets import Report, Workspace
from ...assets.adding import dataset_names
from ...assets.live import Seal, renew_copy, seal
from ...assets.report import REPORT, read_report, set_private
from ...assets.settings import Experiment
from ...assets.store import Dataset, Key, Task
from ...models import EpochLog, NextstopError, Recipe
from ...models.training import TRIALS_AT_ONCE
from ..cluster import Cluster, queue_of, require_services
from ..plan import Work, by_seed, data_work, experiment_work, repairs, report_work, search_works
from ..request import Request, ask_to_retrain, listed
from .sharing import share_of_threads, usual_jobs

if TYPE_CHECKING:
    from dagster import DagsterInstance


class Observer:
    """A base class for the progress callbacks of `run`, `check`, `pack` and `unpack`.

    Its methods do nothing. Override those that you need, and pass an instance as `observer`.
    """

    def started(self, work: Work) -> None:
        """Called before a dataset's data, an experiment or a report is built."""

    def epoch(self, work: Work, seed: int, recipe: Recipe, epoch: EpochLog) -> None:
        """Called after each training epoch, except for training on a cluster's workers.

        Args:
            work: The run that the training belongs to.
            seed: The training's seed or, in a hyperparameter search, the number of the trial.
            recipe: What is being trained: the experiment's recipe, or that of a model which is
                trained before it, such as a pretrained encoder.
            epoch: The epoch's loss, validation metric and duration.
        """

    def finished(self, work: Work, failure: str | None) -> None:
        """Called when `work` ends. `failure` is the error's message, or None if it succeeded."""


@dataclass
class Summary:
    """The result of `run` or `unpack`.

    Attributes:
        done: The Dagster runs that succeeded. Work that was already up to date is not listed.
        failures: A message for each run that failed, and for each setting that was refused.
        warnings: Messages about problems that did not stop the work.
        reports: Each dataset's up-to-date report, by the dataset's name.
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
        private: If it is not None, this is first written into each dataset's file.
    """

    workspace: Workspace
    observer: Observer = field(default_factory=Observer)
    device: str = "auto"
    inbox: Path | None = None
    instance: "DagsterInstance | None" = None
    summary: Summary = field(default_factory=Summary)
    jobs: int | None = 1
    private: bool | None = None

    def run(self, datasets: Sequence[str], request: Request) -> Summary:
        for dataset, experiments in self.resolve(datasets, request):
            self.seal(dataset)
            self.update(dataset, experiments, repair=not (request.experiments or request.study))
        return self.summary

    def seal(self, dataset: Dataset) -> None:
        """Take in live and remote events. If that fails, the work goes on with the earlier ones."""
        for take_in in (seal, renew_copy):
            with self.guarded():
                self.summary.warnings += take_in(dataset)

    def update(
        self, dataset: Dataset, experiments: list[Experiment], *, repair: bool = False
    ) -> None:
        """The data, the searches, the experiments, if asked any damaged others, and the report."""
        with self.guarded(), Seal.of(dataset).held():
            if not self.execute(data_work(dataset)):
                return
            on_cluster = Cluster.configured() is not None
            jobs = 1 if on_cluster else self.jobs or usual_jobs(dataset, experiments, self.device)
            with share_of_threads(jobs):
                searches = search_works(
                    dataset, experiments, TRIALS_AT_ONCE if on_cluster else jobs
                )
                failed = self._execute_all(searches, jobs)
                left = [each for each in experiments if each.name not in failed]
                if on_cluster or jobs > 1:  # the quick ones go last, where they fill the gaps
                    left = sorted(by_seed(left), key=lambda each: not each.recipe.trains)
                for blends in (False, True):
                    works = (experiment_work(dataset, e) for e in left if bool(e.members) == blends)
                    self._execute_all(filter(None, works), jobs)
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

    def _execute_all(self, works: Iterable[Work], jobs: int) -> set[str | None]:
        """Execute them on the cluster, or `jobs` at a time. Returns the experiments that failed."""
        on_cluster = Cluster.configured() is not None
        if on_cluster or jobs > 1:
            works = list(works)
            if len(works) > (0 if on_cluster else 1):
                ended = self._on_cluster(works) if on_cluster else self._side_by_side(works, jobs)
                return {work.experiment for work, why in ended if not self._note(work, why)}
        return {work.experiment for work in works if not self.execute(work)}

    def _on_cluster(self, works: list[Work]) -> Iterator[tuple[Work, str | None]]:
        from ..orchestration import execute_together

        instance = self.dagster()
        for work in works:
            self.observer.started(work)
        return execute_together(works, instance, self._options())

    def _side_by_side(self, works: list[Work], jobs: int) -> Iterator[tuple[Work, str | None]]:
        from ..orchestration import execute_side_by_side

        return execute_side_by_side(
            works,
            self.dagster(),
            self._options(),
            jobs=jobs,
            on_start=self.observer.started,
            on_epoch=self._on_epoch,
        )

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

    def _with_privacy(self, dataset: Dataset) -> Dataset:
        """The dataset with `private` as asked. A change outlasts this run, so the user is told."""
        if self.private is None:
            return dataset
        changed = set_private(dataset, self.private)
        if self.private != dataset.settings.private:
            self.summary.warnings.append(
                f"Every report on {dataset.name} is private from now on, since {dataset.path} now "
                "has private = true. --no-private undoes that."
                if self.private
                else f"Every report on {dataset.name} shows some users' rows from now on."
            )
        return changed

    def resolve(
        self, datasets: Sequence[str], request: Request
    ) -> list[tuple[Dataset, list[Experiment]]]:
        """Read all settings before any training, so that a mistake is told at once."""
        resolved = []
        for name in dataset_names(self.workspace, listed(datasets)):
            with self.guarded():
                dataset = self._with_privacy(self.workspace.dataset(name))
                experiments, study = request.resolve(dataset)
                if study:
                    study.remember(dataset)
                    self.summary.study = study.name
                if request.retrain:
                    ask_to_retrain(dataset, experiments)
                resolved.append((dataset, experiments))
        return resolved
