"""Bringing a workspace up to date: `run`, `pack` and `unpack`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...assets import Workspace
from ...assets.stages import inspect_pack, pack_tasks
from ...assets.store import Task
from ...models import NextstopError, SettingError
from ...models.kernels import choose_device
from ..cluster import Cluster
from ..plan import data_work, search_works
from ..request import Request
from .runner import Observer, Runner, Summary


def run(
    workspace: Workspace,
    datasets: Sequence[str] = (),
    request: Request | None = None,
    *,
    device: str = "auto",
    observer: Observer | None = None,
    jobs: int | None = 1,
    private: bool | None = None,
) -> Summary:
    """Materialize what is stale in `datasets`, by default all. Failures are in the summary.

    Args:
        jobs: How many experiments are built at once, or None for as many as the command line
            would choose. Several are built in new processes, which import the calling script and
            know only the plug-ins that are installed.
        private: Whether the reports leave out all users' ids and rows. It is written into each
            dataset's file, so that later runs and the sensor keep to it. None changes nothing.
    """
    if jobs is not None and jobs < 1:
        raise SettingError(f"jobs must be at least 1, not {jobs}.")
    if not Cluster.configured():  # there, the devices are the workers'
        choose_device(device)
    runner = Runner(workspace, observer or Observer(), device, jobs=jobs, private=private)
    return runner.run(datasets, request or Request())


def pack(
    workspace: Workspace,
    folder: str | Path,
    datasets: Sequence[str] = (),
    request: Request | None = None,
    *,
    observer: Observer | None = None,
) -> int:
    """Build the data if it is stale, and write the training that `run` would do into `folder`.

    Returns the number of jobs.
    """
    runner, tasks = Runner(workspace, observer or Observer()), []
    for dataset, experiments in runner.resolve(datasets, request or Request()):
        runner.seal(dataset)
        runner.execute(data_work(dataset))
        tasks += [Task(dataset, each, seed) for each in experiments for seed in each.seeds]
    if runner.summary.failures:
        raise NextstopError("\n".join(runner.summary.failures))
    return len({job.id for job in pack_tasks(Path(folder), tasks)})


def unpack(
    workspace: Workspace, folder: str | Path, *, observer: Observer | None = None
) -> Summary:
    """Record a pack's finished results through the assets and their checks."""
    returns = inspect_pack(workspace, Path(folder))
    runner = Runner(workspace, observer or Observer(), inbox=Path(folder))
    runner.summary.failures += returns.refused
    runner.summary.warnings += [f"{job} has not finished." for job in returns.unfinished]
    if not (returns.ready or returns.searches or returns.refused):
        raise NextstopError(f"No job has finished. Run `python -m nextstop.models {folder}` first.")
    for task in returns.searches:
        assert task.experiment is not None
        with runner.guarded():
            works = search_works(task.dataset, [task.experiment], workers=1)
            if works and runner.execute(data_work(task.dataset)) and runner.execute(works[0]):
                runner.summary.warnings.append(
                    f"The search of {task.experiment.name} on {task.dataset.name} has ended. Pack "
                    "or run it again to train its best settings."
                )
    for name in dict.fromkeys(task.dataset.name for task in returns.ready):
        tasks = [task for task in returns.ready if task.dataset.name == name]
        experiments = [
            replace(task.experiment, seeds=(task.seed,)) for task in tasks if task.experiment
        ]
        runner.update(tasks[0].dataset, experiments)
    return runner.summary
