"""Writes training jobs into a pack for another machine, and checks the results that return."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from ...models import Log, NextstopError, Recipe
from ...models.core import DamagedError, copy_files
from ...models.training import (
    Job,
    finished_result,
    mark_finished,
    read_jobs,
    result_folder,
    with_settings,
    write_pack,
)
from ..store import Task, Workspace
from .fitting import content_of, job_id, log_for, stored_encoder
from .splits import SPLITS
from .training import TRAINED_MODEL, model_job_id
from .tuning import is_searched, planned_trials, recipe_of, trial_job_id


def pack_tasks(folder: Path, tasks: Iterable[Task]) -> list[Job]:
    """Write the training that `tasks` still need. Models that fit themselves are left to `run`.

    An experiment whose search has not ended gets its trials packed, and its seeds only after that.
    """
    jobs: dict[tuple[str, str, str], Job] = {}
    logs: dict[str, Log] = {}
    trained: dict[str, Path] = {}
    redone: list[str] = []
    for task in tasks:
        if not task.recipe.trains or TRAINED_MODEL.reusable(task):
            continue
        with suppress(DamagedError):
            if (stored := TRAINED_MODEL.stored(task)) and stored.to_be_redone:
                redone.append(model_job_id(task))
        searched = is_searched(task)
        log = (content_of(task) or SPLITS.require(task)).fingerprint + "-untested" * (not searched)
        if log not in logs:
            whole = log_for(task, task.recipe)
            logs[log] = whole if searched else whole.without_test()
        for job in _model_jobs(task, log) if searched else _trial_jobs(task, log):
            jobs[job.id, job.dataset, job.experiment] = job
            if job.top_k is None and (source := stored_encoder(task, job.id)):
                trained[job.id] = source
    if jobs:
        write_pack(folder, list(jobs.values()), logs)
    for name in redone:  # the pack may still hold the result that is to be replaced
        shutil.rmtree(result_folder(folder, name), ignore_errors=True)
    for name, source in trained.items():
        copy_files(source, result_folder(folder, name))
        mark_finished(folder, name)
    return list(jobs.values())


def _model_jobs(task: Task, log: str) -> Iterator[Job]:
    *encoders, model = _jobs(task, recipe_of(task), log)
    yield from encoders
    yield replace(model, id=model_job_id(task), top_k=task.dataset.settings.top_k)


def _trial_jobs(task: Task, log: str) -> Iterator[Job]:
    for trial, settings in planned_trials(task):
        try:
            recipe = with_settings(task.recipe, settings)
        except NextstopError:  # these settings exclude each other, and `unpack` tries others
            continue
        *encoders, model = _jobs(replace(task, seed=0), recipe, log)
        yield from encoders
        yield replace(model, id=trial_job_id(trial), seed=trial.seed, trial=settings)


def _jobs(task: Task, recipe: Recipe, log: str) -> Iterator[Job]:
    """The jobs of the recipe's encoders, and last its own, as if it were an encoder too."""
    common = task.dataset.name, str(TRAINED_MODEL.key(task).experiment), task.seed, log
    for each in (*recipe.encoders().values(), recipe):
        first = {name: job_id(task, encoder) for name, encoder in each.encoders().items()}
        yield Job(job_id(task, each), *common, each.tables(), first)


@dataclass
class Returns:
    """A pack's jobs: the tasks whose results may be recorded, and why the others may not.

    Attributes:
        searches: A task for each experiment whose packed trials have all finished.
    """

    ready: list[Task] = field(default_factory=list)
    searches: list[Task] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def inspect_pack(workspace: Workspace, folder: Path) -> Returns:
    """Sort a pack's jobs by whether they have finished, and still match the workspace."""
    returns, load_dataset = Returns(), cache(workspace.dataset)
    searches: dict[tuple[str, str], Task] = {}
    lacking: set[tuple[str, str]] = set()
    for job in (job for job in read_jobs(folder) if job.top_k is not None or job.trial is not None):
        is_trial, search = job.trial is not None, (job.dataset, job.experiment)
        label = f"{job.experiment}, {'trial' if is_trial else 'seed'} {job.seed}, on {job.dataset}"
        try:
            dataset = load_dataset(job.dataset)
            task = Task(dataset, dataset.experiment(job.experiment), job.seed)
            if (trial_job_id if is_trial else model_job_id)(task) != job.id:
                raise NextstopError(
                    "its fingerprint differs: the data or the settings have changed since it was "
                    "packed. Pack it again."
                )
            if not finished_result(folder, job.id):
                returns.unfinished.append(label)
                lacking.add(search)
            elif is_trial:
                searches[search] = task
            else:
                returns.ready.append(task)
        except NextstopError as error:
            returns.refused.append(f"{label}: {error}")
            lacking.add(search)
    returns.searches = [task for search, task in searches.items() if search not in lacking]
    return returns
