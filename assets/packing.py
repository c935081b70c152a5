"""Between a workspace and a pack: which jobs go out, and which results may come back."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..models import Log, NextstopError
from ..models.pack import Job, finished_result, mark_finished, read_jobs, result_folder, write_pack
from .numbering import Numbering
from .stage import Task
from .stages import SPLITS, TARGET_ENCODER, TRAINED_MODEL
from .stages.splits import load_log
from .stages.training import MODEL, WARMUP, job_id, require_places
from .workspace import Workspace


def pack_tasks(folder: Path, tasks: Iterable[Task]) -> list[Job]:
    """Write the training that `tasks` still need. Models that only count are left to `run`."""
    jobs: list[Job] = []
    logs: dict[str, Log] = {}
    warmed: dict[str, Path] = {}
    for task in tasks:
        key = TRAINED_MODEL.key(task)
        stored = task.store.find(key, TRAINED_MODEL.fingerprint(task))
        if task.recipe.sampler is None or (stored and not stored.rejected):
            continue
        splits, pretrained = SPLITS.require(task), None
        require_places(task.recipe, Numbering.read(splits))
        if splits.fingerprint not in logs:
            logs[splits.fingerprint] = load_log(splits)
        common = (key.dataset, str(key.experiment), task.seed, splits.fingerprint)
        if warmup := task.recipe.warmup():
            fingerprint = TARGET_ENCODER.fingerprint(task)
            pretrained = job_id(fingerprint, WARMUP)
            jobs.append(Job(pretrained, *common, warmup.tables()))
            if (
                encoder := task.store.find(TARGET_ENCODER.key(task), fingerprint)
            ) and not encoder.rejected:
                warmed[pretrained] = encoder.folder / WARMUP
        jobs.append(
            Job(
                _wanted(task),
                *common,
                task.recipe.tables(),
                pretrained,
                task.dataset.settings.top_k,
            )
        )
    if jobs:
        write_pack(folder, jobs, logs)
    for name, source in warmed.items():
        shutil.copytree(source, result_folder(folder, name), dirs_exist_ok=True)
        mark_finished(folder, name)
    return jobs


@dataclass
class Arrivals:
    """A pack's jobs: the tasks whose results may be recorded, and why the others may not."""

    ready: list[Task] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)


def inspect_pack(workspace: Workspace, folder: Path) -> Arrivals:
    """Hold each finished job's fingerprint against what the workspace wants now."""
    arrivals, datasets = Arrivals(), {}
    for job in (job for job in read_jobs(folder) if job.top_k is not None):
        label = f"{job.experiment}, seed {job.seed}, on {job.dataset}"
        try:
            if job.dataset not in datasets:
                datasets[job.dataset] = workspace.dataset(job.dataset)
            dataset = datasets[job.dataset]
            task = Task(dataset, dataset.experiment(job.experiment), job.seed)
            if _wanted(task) != job.id:
                raise NextstopError(
                    "its fingerprint differs: the data or the settings have changed since it was "
                    "packed. Pack it again."
                )
            if finished_result(folder, job.id):
                arrivals.ready.append(task)
            else:
                arrivals.unfinished.append(label)
        except NextstopError as error:
            arrivals.refused.append(f"{label}: {error}")
    return arrivals


def _wanted(task: Task) -> str:
    return job_id(TRAINED_MODEL.fingerprint(task), MODEL)
