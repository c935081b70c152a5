"""Writes training jobs into a pack for another machine, and checks the results that return."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from ...models import Log, NextstopError
from ...models.core import DamagedError, copy_files
from ...models.training import (
    Job,
    finished_result,
    mark_finished,
    read_jobs,
    result_folder,
    write_pack,
)
from ..store import Task, Workspace
from .splits import SPLITS, load_log
from .training import TRAINED_MODEL, content_of, job_id, stored_encoder


def pack_tasks(folder: Path, tasks: Iterable[Task]) -> list[Job]:
    """Write the training that `tasks` still need. Models that fit themselves are left to `run`."""
    jobs: list[Job] = []
    logs: dict[str, Log] = {}
    trained: dict[str, Path] = {}
    redone: list[str] = []
    for task in tasks:
        key = TRAINED_MODEL.key(task)
        if not task.recipe.trains or TRAINED_MODEL.reusable(task):
            continue
        with suppress(DamagedError):
            if (stored := TRAINED_MODEL.stored(task)) and stored.to_be_redone:
                redone.append(job_id(task))
        splits = SPLITS.require(task)
        content = content_of(task)
        if (log := (content or splits).fingerprint) not in logs:
            logs[log] = load_log(splits, content)
        common = (key.dataset, str(key.experiment), task.seed, log)
        for encoder in (*task.recipe.encoders().values(), None):
            job, recipe = job_id(task, encoder), encoder or task.recipe
            first = {name: job_id(task, each) for name, each in recipe.encoders().items()}
            top_k = None if encoder else task.dataset.settings.top_k
            jobs.append(Job(job, *common, recipe.tables(), first, top_k))
            if encoder and (source := stored_encoder(task, job)):
                trained[job] = source
    if jobs:
        write_pack(folder, jobs, logs)
    for name in redone:  # the pack may still hold the result that is to be replaced
        shutil.rmtree(result_folder(folder, name), ignore_errors=True)
    for name, source in trained.items():
        copy_files(source, result_folder(folder, name))
        mark_finished(folder, name)
    return jobs


@dataclass
class Returns:
    """A pack's jobs: the tasks whose results may be recorded, and why the others may not."""

    ready: list[Task] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def inspect_pack(workspace: Workspace, folder: Path) -> Returns:
    """Sort a pack's jobs by whether they have finished, and still match the workspace."""
    returns, load_dataset = Returns(), cache(workspace.dataset)
    for job in (job for job in read_jobs(folder) if job.top_k is not None):
        label = f"{job.experiment}, seed {job.seed}, on {job.dataset}"
        try:
            dataset = load_dataset(job.dataset)
            task = Task(dataset, dataset.experiment(job.experiment), job.seed)
            if job_id(task) != job.id:
                raise NextstopError(
                    "its fingerprint differs: the data or the settings have changed since it was "
                    "packed. Pack it again."
                )
            if finished_result(folder, job.id):
                returns.ready.append(task)
            else:
                returns.unfinished.append(label)
        except NextstopError as error:
            returns.refused.append(f"{label}: {error}")
    return returns
