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
    """Run the pipeline, as `nextstop run` does: prepare the data, train, evaluate and report.

    It builds only what is stale, that is, not yet stored for the current data and settings. It also
    chooses each dataset's champion.

    Args:
        datasets: The datasets' names. By default it is all of them, and an empty workspace gets a
            demo dataset.
        request: Which experiments and seeds to run. By default, those in each dataset's settings.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where it is available.
        observer: Receives progress callbacks.
        jobs: How many experiments are built at once, or None for as many as the command line
            would choose. Several are built in new processes, which import the calling script and
            know only the plug-ins that are installed.
        private: Whether the reports leave out all users' ids and rows. It is written into each
            dataset's file, so that later runs and the sensor keep to it. None changes nothing.

    Returns:
        What was done, and the reports. Check `failures`, because a dataset or an experiment that
            fails is listed there, and raises no error.

    Raises:
        SettingError: If `jobs` is below 1, or there is no such device.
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
    """Write the training that `run` would do into a folder, to be run on another host.

    It first prepares the data, if that is stale. On the other host, which needs no Dagster,
    `python -m nextstop.models FOLDER` trains the jobs, and `unpack` then imports their results.
    Models that are fitted without epochs are not packed, and are left to `run`.

    Args:
        folder: Where to write the pack.
        datasets: The datasets' names. By default it is all of them.
        request: Which experiments and seeds to pack. By default, those in each dataset's settings.
        observer: Receives progress callbacks while the data is prepared.

    Returns:
        The number of training jobs. If it is 0, no pack was written.

    Raises:
        NextstopError: If a setting is invalid, or the data cannot be prepared.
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
    """Import the results of a pack that was trained on another host, and update the reports.

    The results go through the same checks as those of `run`.

    Args:
        folder: The folder that `pack` wrote, with the results of its jobs.
        observer: Receives progress callbacks.

    Returns:
        What was done. An unfinished job is listed in `warnings`, and one whose data or settings
            have changed since it was packed is listed in `failures`.

    Raises:
        NextstopError: If no job has finished.
    """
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
