"""What is stale. The command line, the sensor and the schedule all ask here."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ..assets.report import REPORT, is_published
from ..assets.serving import CHAMPION
from ..assets.settings import Experiment
from ..assets.stages import DATA_STAGES, EXPERIMENT_STAGES, standings
from ..assets.store import Dataset, Stage, Task, digest

JobName = Literal["prepare_data", "run_experiment", "write_report"]


@dataclass(frozen=True)
class Work:
    """One Dagster run: the stale assets of one partition.

    Attributes:
        fingerprint: Of all that the run is asked for. A known failure is recognised by it.
    """

    job: JobName
    dataset: str
    assets: tuple[str, ...]
    fingerprint: str
    experiment: str | None = None
    seeds: tuple[int, ...] = ()

    def __str__(self) -> str:
        what = {"prepare_data": "data", "write_report": "report"}.get(self.job, self.experiment)
        later_seed = f", seed {self.seeds[0]}" if len(self.seeds) == 1 and self.seeds[0] else ""
        return f"{self.dataset}: {what}{later_seed}"


def data_work(dataset: Dataset) -> Work | None:
    task = Task(dataset)
    if not (stale := _stale(DATA_STAGES, [task])):
        return None
    fingerprint = digest([stage.fingerprint(task) for stage in DATA_STAGES])
    return Work("prepare_data", dataset.name, stale, fingerprint)


def experiment_work(dataset: Dataset, experiment: Experiment) -> Work | None:
    tasks = [Task(dataset, experiment, seed) for seed in experiment.seeds]
    tasks = [task for task in tasks if _stale(EXPERIMENT_STAGES, [task])]
    if not (first := next(iter(_stale(EXPERIMENT_STAGES, tasks)), None)):
        return None
    # Weights that are rebuilt may differ from the old ones, so all below them is looked at again.
    names = tuple(stage.name for stage in EXPERIMENT_STAGES)
    return Work(
        "run_experiment",
        dataset.name,
        names[names.index(first) :],
        digest([EXPERIMENT_STAGES[-1].fingerprint(task) for task in tasks]),
        experiment.name,
        tuple(task.seed for task in tasks),
    )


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
