"""What is stale. The command line, the sensor and the schedule all ask here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ..assets.report import REPORT, is_published
from ..assets.serving import CHAMPION
from ..assets.settings import Experiment
from ..assets.stages import (
    RECOMMENDATIONS,
    TUNED_SETTINGS,
    data_stages,
    experiment_stages,
    standings,
)
from ..assets.store import Dataset, Stage, Task, digest
from ..models.training import TRIALS_AT_ONCE

JobName = Literal["prepare_data", "run_experiment", "write_report"]


@dataclass(frozen=True)
class Work:
    """One Dagster run, which builds the stale parts of a dataset's data, experiment or report.

    `Observer` receives these, and `Summary.done` lists them. `str(work)` is a short label.

    Attributes:
        job: The Dagster job.
        dataset: The dataset's name.
        assets: The names of the Dagster assets that it builds.
        fingerprint: A hash of its inputs and settings, by which a known failure is recognised.
        experiment: The experiment's name, for the job `run_experiment`.
        seeds: The seeds that it builds or, in a hyperparameter search, the worker's number.
    """

    job: JobName
    dataset: str
    assets: tuple[str, ...]
    fingerprint: str
    experiment: str | None = None
    seeds: tuple[int, ...] = ()

    @property
    def is_search(self) -> bool:
        """Whether it only runs trials. Its seed then tells it from the search's other workers."""
        return self.assets == (TUNED_SETTINGS.name,)

    def __str__(self) -> str:
        if self.is_search:
            further = f", worker {self.seeds[0] + 1}" if self.seeds[0] else ""
            return f"{self.dataset}: the trials of {self.experiment}{further}"
        what = {"prepare_data": "data", "write_report": "report"}.get(self.job, self.experiment)
        later_seed = f", seed {self.seeds[0]}" if len(self.seeds) == 1 and self.seeds[0] else ""
        return f"{self.dataset}: {what}{later_seed}"


def data_work(dataset: Dataset) -> Work | None:
    task = Task(dataset)
    if not (stale := _stale(data_stages(task), [task])):
        return None
    fingerprint = digest([stage.fingerprint(task) for stage in data_stages(task)])
    return Work("prepare_data", dataset.name, stale, fingerprint)


def experiment_work(dataset: Dataset, experiment: Experiment) -> Work | None:
    tasks = [Task(dataset, experiment, seed) for seed in experiment.seeds]
    stages = experiment_stages(Task(dataset, experiment))
    tasks = [task for task in tasks if _stale(stages, [task])]
    if not (first := next(iter(_stale(stages, tasks)), None)):
        return None
    # Weights that are rebuilt may differ from the old ones, so all below them is looked at again.
    names = tuple(stage.name for stage in stages)
    return Work(
        "run_experiment",
        dataset.name,
        names[names.index(first) :],
        digest([RECOMMENDATIONS.fingerprint(task) for task in tasks]),
        experiment.name,
        tuple(task.seed for task in tasks),
    )


def search_works(dataset: Dataset, experiments: Iterable[Experiment], workers: int) -> list[Work]:
    """The stale searches, each for up to so many `workers`, who share its trials.

    Every search has its first worker before any has a second.
    """
    tasks = (Task(dataset, each) for each in experiments if each.trials)
    stale = [task for task in tasks if not TUNED_SETTINGS.fresh(task)]
    return [
        Work(
            "run_experiment",
            dataset.name,
            (TUNED_SETTINGS.name,),
            TUNED_SETTINGS.fingerprint(task),
            task.experiment.name,
            (worker,),
        )
        for worker in range(min(workers, TRIALS_AT_ONCE))
        for task in stale
        if task.experiment and worker < task.experiment.trials
    ]


def by_seed(experiments: Iterable[Experiment]) -> list[Experiment]:
    """Each seed as an experiment of its own, so that a cluster's workers can share them."""
    return [replace(each, seeds=(seed,)) for each in experiments for seed in each.seeds]


def repairs(dataset: Dataset, besides: Iterable[Experiment] = ()) -> list[Experiment]:
    """Every experiment that was ever run, with just a seed whose results have been damaged."""
    others = {(each.name, seed) for each in besides for seed in each.seeds}
    left = (each for each in standings(dataset) if (each.experiment, each.seed) not in others)
    tasks = (each.task for each in left if each.needs_repair)
    return [replace(t.experiment, seeds=(t.seed,)) for t in tasks if t and t.experiment]


def report_work(dataset: Dataset) -> Work | None:
    """The champion, if it must be chosen again, and the report, which names it."""
    task = Task(dataset)
    if not CHAMPION.fresh(task):
        fingerprint = digest([CHAMPION.fingerprint(task), REPORT.fingerprint(task)])
        return Work("write_report", dataset.name, (CHAMPION.name, REPORT.name), fingerprint)
    if (result := REPORT.fresh(task)) and is_published(task, result):
        return None
    return Work("write_report", dataset.name, (REPORT.name,), REPORT.fingerprint(task))


def _stale(stages: Iterable[Stage], tasks: list[Task]) -> tuple[str, ...]:
    return tuple(stage.name for stage in stages if not all(stage.fresh(task) for task in tasks))
