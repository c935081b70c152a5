"""`source_encoder`, `target_encoder` and `trained_model`: the stages that store weights."""

from functools import partial
from pathlib import Path

from ...models import NextstopError, Recipe, train
from ...models.core import copy_files, read_manifest
from ...models.training import (
    MANIFEST,
    MERGED,
    MODEL,
    SOURCE,
    TARGET,
    TEACHER,
    WARMUP,
    WEIGHTS,
    finished_result,
    load_encoders,
    usable_checkpoint,
)
from ..store import Facts, IdMap, Result, Stage, Task, digest
from .content import Content
from .content_features import CONTENT_FEATURES
from .corrections import corrections
from .learnt import LEARNT
from .splits import ID_MAP_CHECKS, SPLITS, load_log
from .warm_starts import Inheritance, inheritance, unscored
from .weights import WEIGHT_CHECKS, write_tables

# Raised when the trainer gives other weights for the same recipe.
_TRAINER_VERSION = 1


def content_of(task: Task, recipe: Recipe | None = None) -> Result | None:
    """The stored content features, if `recipe` (by default the task's) reads any."""
    reads = "content" in (recipe or task.recipe).needs()
    return CONTENT_FEATURES.require(task) if reads else None


def _made_of(task: Task, recipe: Recipe) -> list[object]:
    """The inputs of a training's fingerprint. Content counts only if the recipe reads it."""
    content = [CONTENT_FEATURES.fingerprint(task)] if "content" in recipe.needs() else []
    return [recipe.identity(), task.seed, *content, *corrections(task, recipe)]


def job_id(task: Task, recipe: Recipe | None = None) -> str:
    """The id of the job that trains the task's model, or that trains the encoder `recipe`."""
    made_of = [_TRAINER_VERSION, SPLITS.fingerprint(task), *_made_of(task, recipe or task.recipe)]
    return f"{digest(made_of)}-{'encoder' if recipe else MODEL}"


def stored_encoder(task: Task, job: str) -> Path | None:
    """The folder of a trained encoder, whichever experiment it was for and whatever its role."""
    for stage in (SOURCE_ENCODER, TARGET_ENCODER):
        for result in task.store.results(task.dataset.name, stage.name):
            role = result.facts.get("jobs", {}).get(job)
            if role and result.is_reusable():
                return result.folder / str(role)
    return None


def _fit(stage: Stage, task: Task, folder: Path, name: str, encoder: Recipe | None = None) -> Facts:
    """Put the task's model or an `encoder` in `folder / name`, and return its manifest.

    The manifest gains `warm_start`, the champion that the model began from, and a note on that.
    """
    key, job, recipe = stage.key(task), job_id(task, encoder), encoder or task.recipe

    def trained_before() -> Path | None:
        stored = stored_encoder(task, job) if encoder else None
        return stored or (finished_result(task.inbox, job) if task.inbox else None)

    if done := trained_before():
        copy_files(done, folder / name)
        if trained_before() != done:  # this verifies the source again, after the copy
            raise NextstopError(f"{done} changed while it was copied. Run again.")
        return read_manifest(folder / name / MANIFEST)
    splits, work = SPLITS.require(task), task.store.work(key, stage.fingerprint(task))
    folders = [each.require(task).folder for each in stage.upstream if each is not SPLITS]
    paths = (at / role for at in (*folders, folder) for role in recipe.encoders())
    roles = {path.name: path for path in paths if path.exists()}
    log, found = load_log(splits, content_of(task, recipe)), None if encoder else inheritance(task)
    warm = found if isinstance(found, Inheritance) else None
    if warm:
        warm.learnt.write_parquet(folder / f"{LEARNT}.parquet")
    # A training must not be resumed from a checkpoint that began from other weights.
    began = f".{digest(warm.champion)}" if warm else ""
    train(
        warm.weights.shortened(recipe) if warm else recipe,
        unscored(log, splits, warm.learnt) if warm else log,
        seed=task.seed,
        device=task.device,
        pretrained=load_encoders(roles),
        checkpoint=usable_checkpoint(work / f"{name}{began}.checkpoint.safetensors"),
        on_epoch=partial(task.on_epoch, key, recipe) if task.on_epoch else None,
        start=warm.weights if warm else None,
    ).save(folder / name)
    manifest = read_manifest(folder / name / MANIFEST)
    notes = [*manifest["notes"], *filter(None, [warm.note if warm else found])]
    return manifest | {"warm_start": warm and warm.champion, "notes": notes}


def _encoder_stage(name: str, description: str, roles: tuple[str, ...], *above: Stage) -> Stage:
    """Make the stage that trains those of an experiment's encoders that have these `roles`."""

    def recipes(task: Task) -> dict[str, Recipe]:
        return {role: recipe for role, recipe in task.recipe.encoders().items() if role in roles}

    def inputs(task: Task) -> object:
        return {role: _made_of(task, recipe) for role, recipe in recipes(task).items()}

    def build(task: Task, folder: Path) -> Facts:
        wanted = recipes(task).items()
        manifests = {role: _fit(stage, task, folder, role, recipe) for role, recipe in wanted}
        write_tables(folder, manifests)
        held = [f"{role} ({len(m['epochs'])} epochs)" for role, m in manifests.items()]
        return {
            "encoders": ", ".join(held) or "none: this recipe needs no such encoder",
            "jobs": {job_id(task, recipe): role for role, recipe in wanted},
        }

    stage = Stage(
        name=name,
        description=description,
        version=_TRAINER_VERSION,
        upstream=(SPLITS, *above),
        inputs=inputs,
        build=build,
        checks=WEIGHT_CHECKS,
        previews=("epochs",),
        per_experiment=True,
    )
    return stage


SOURCE_ENCODER = _encoder_stage(
    "source_encoder",
    "The encoder pretrained on two domains' merged timeline. One domain needs none.",
    (MERGED, SOURCE),
)
TARGET_ENCODER = _encoder_stage(
    "target_encoder",
    "A teacher, or the encoder that uniform negatives leave, if the recipe asks for one.",
    (TARGET, WARMUP, TEACHER),
    SOURCE_ENCODER,
)


def _build_model(task: Task, folder: Path) -> Facts:
    manifest = _fit(TRAINED_MODEL, task, folder, MODEL)
    write_tables(folder, {MODEL: manifest})
    splits = SPLITS.require(task)
    IdMap.read(splits).write(folder)
    if content := content_of(task):
        Content.read(content).write(folder)
    epochs, best = manifest["epochs"], manifest["best_epoch"]
    return {
        "epochs": len(epochs),
        "best_epoch": best,
        "valid_ndcg": epochs[best - 1]["valid_ndcg"] if best else None,
        "seconds": sum(epoch["seconds"] for epoch in epochs),
        "seconds_to_best": sum(epoch["seconds"] for epoch in epochs[:best]),
        "device": manifest["device"],
        "precision": manifest.get("precision"),  # a pack of 0.1.0 has neither of these
        "ran_eagerly": manifest.get("ran_eagerly", False),
        "has_weights": (folder / MODEL / WEIGHTS).exists(),
        "repeats": splits.facts["repeats"],
        "notes": manifest["notes"],
        "warm_start": manifest.get("warm_start"),
    }


def _still_holds(task: Task, result: Result) -> bool:
    """Turning `warm_start` on retrains nothing. Turning it off retrains the models that had one."""
    return task.dataset.settings.warm_start or not result.facts.get("warm_start")


TRAINED_MODEL = Stage(
    name="trained_model",
    description="The weights of the best epoch on validation, with the ids that they belong to.",
    version=_TRAINER_VERSION,
    upstream=(SPLITS, SOURCE_ENCODER, TARGET_ENCODER),
    inputs=lambda task: _made_of(task, task.recipe),
    build=_build_model,
    checks=(*WEIGHT_CHECKS, *ID_MAP_CHECKS),
    previews=("epochs", "tensors"),
    still_holds=_still_holds,
    per_experiment=True,
)
