"""What the stages that train have in common: jobs' ids, encoders to reuse, and checkpoints."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ...models import Fitted, Log, Recipe, train
from ...models.core import DamagedError, copy_files
from ...models.training import finished_result, load_encoders, usable_checkpoint
from ..store import Result, Stage, Task, digest
from .content_features import CONTENT_FEATURES
from .corrections import corrections
from .splits import SPLITS, load_log

# Raised when the trainer gives other weights for the same recipe.
TRAINER_VERSION = 1
_WITH_ENCODERS = ("source_encoder", "target_encoder", "trial")


def content_of(task: Task, recipe: Recipe | None = None) -> Result | None:
    """The stored content features, if `recipe` (by default the task's) reads any."""
    reads = "content" in (recipe or task.recipe).needs()
    return CONTENT_FEATURES.require(task) if reads else None


def log_for(task: Task, recipe: Recipe) -> Log:
    return load_log(SPLITS.require(task), content_of(task, recipe))


def made_of(task: Task, recipe: Recipe) -> list[object]:
    """The inputs of a training's fingerprint. Content counts only if the recipe reads it."""
    content = [CONTENT_FEATURES.fingerprint(task)] if "content" in recipe.needs() else []
    return [recipe.identity(), task.seed, *content, *corrections(task, recipe)]


def job_id(task: Task, recipe: Recipe, kind: str = "encoder") -> str:
    """The id of the job that trains `recipe`, as an `encoder` or as a `model`."""
    return f"{digest([TRAINER_VERSION, SPLITS.fingerprint(task), *made_of(task, recipe)])}-{kind}"


def stored_encoder(task: Task, job: str) -> Path | None:
    """The folder of a trained encoder, whichever experiment it was for and whatever its role."""
    for stage in _WITH_ENCODERS:
        for result in task.store.results(task.dataset.name, stage):
            role = result.facts.get("jobs", {}).get(job)
            if role and result.is_reusable():
                return result.folder / str(role)
    return None


def packed_result(task: Task, job: str) -> Path | None:
    return finished_result(task.inbox, job) if task.inbox else None


def copy_if_trained(find: Callable[[], Path | None], target: Path) -> bool:
    """Copy the folder that `find` gives, if it gives one. `find` verifies it, before and after."""
    if done := find():
        copy_files(done, target)
        if find() != done:
            raise DamagedError(f"{done} changed while it was copied. Run again.")
    return done is not None


def fit(
    stage: Stage, task: Task, recipe: Recipe, log: Log, folder: Path, name: str, **options: Any
) -> Fitted:
    """Train `recipe` with the encoders that are in `folder` or upstream of `stage`.

    Args:
        name: That of its checkpoint.
        options: Further ones of `train`.
    """
    key = stage.key(task)
    options.setdefault("seed", task.seed)
    work = task.store.work(key, stage.fingerprint(task))
    folders = [each.require(task).folder for each in stage.upstream if each is not SPLITS]
    paths = (at / role for at in (*folders, folder) for role in recipe.encoders())
    return train(
        recipe,
        log,
        device=task.device,
        pretrained=load_encoders({path.name: path for path in paths if path.exists()}),
        checkpoint=usable_checkpoint(work / f"{name}.checkpoint.safetensors"),
        on_epoch=partial(task.on_epoch, key, recipe) if task.on_epoch else None,
        **options,
    )


def copy_encoder(task: Task, recipe: Recipe, target: Path) -> bool:
    """Copy an encoder that is stored, or that a pack has brought, if there is one."""
    job = job_id(task, recipe)
    return copy_if_trained(lambda: stored_encoder(task, job) or packed_result(task, job), target)
