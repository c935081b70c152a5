"""`source_encoder`, `target_encoder` and `trained_model`: the stages that store weights."""

from pathlib import Path

import polars as pl

from ...models import Fitted, NextstopError, Recipe, train
from ...models.core import read_manifest
from ...models.training import MANIFEST, MERGED, MODEL, SOURCE, TARGET, TEACHER, WARMUP, WEIGHTS
from ..store import Facts, IdMap, Result, Stage, Task, digest
from .content import Content
from .fitting import (
    TRAINER_VERSION,
    content_of,
    copy_encoder,
    copy_if_trained,
    fit,
    job_id,
    log_for,
    made_of,
    packed_result,
)
from .learnt import LEARNT
from .splits import ID_MAP_CHECKS, SPLITS
from .tuning import TUNED_SETTINGS, best_trials_model, is_searched, recipe_of
from .warm_starts import Inheritance, inheritance, unscored
from .weights import WEIGHT_CHECKS, write_tables


def model_job_id(task: Task) -> str:
    return job_id(task, recipe_of(task), MODEL)


def _encoder_stage(name: str, description: str, roles: tuple[str, ...], *above: Stage) -> Stage:
    """Make the stage that trains those of an experiment's encoders that have these `roles`."""

    def recipes(task: Task) -> dict[str, Recipe]:
        return {role: each for role, each in recipe_of(task).encoders().items() if role in roles}

    def inputs(task: Task) -> object:
        return {role: made_of(task, recipe) for role, recipe in recipes(task).items()}

    def build(task: Task, folder: Path) -> Facts:
        wanted = recipes(task).items()
        for role, recipe in wanted:
            if not copy_encoder(task, recipe, folder / role):
                fit(stage, task, recipe, log_for(task, recipe), folder, role).save(folder / role)
        manifests = {role: read_manifest(folder / role / MANIFEST) for role, _ in wanted}
        write_tables(folder, manifests)
        held = [f"{role} ({len(m['epochs'])} epochs)" for role, m in manifests.items()]
        return {
            "encoders": ", ".join(held) or "none: this recipe needs no such encoder",
            "jobs": {job_id(task, recipe): role for role, recipe in wanted},
        }

    stage = Stage(
        name=name,
        description=description,
        version=TRAINER_VERSION,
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


def _inputs(task: Task) -> object:
    """Until a search has ended, its fingerprint stands in for the settings that it will find."""
    if members := task.members():
        return [task.recipe.identity()["model"], [*map(TRAINED_MODEL.fingerprint, members)]]
    searched = is_searched(task)
    return made_of(task, recipe_of(task)) if searched else TUNED_SETTINGS.fingerprint(task)


def _train_members(task: Task) -> None:
    """A blend needs its members, in whatever order a run has come to them."""
    for member in task.members():
        for stage in (TUNED_SETTINGS, SOURCE_ENCODER, TARGET_ENCODER, TRAINED_MODEL):
            if stage.is_needed(member) and not stage.fresh(member):
                stage.materialize(member)


def _blend(task: Task, folder: Path) -> Facts:
    """Learn the blend. It has trained on whatever its members have, also before a warm start."""
    names = (name for name, _ in task.recipe.members)
    results = dict(zip(names, map(TRAINED_MODEL.require, task.members()), strict=True))
    members, log = {}, log_for(task, task.recipe)
    for name, result in results.items():
        if not result.facts["has_weights"]:
            raise NextstopError(
                f"{name} came from a pack without its weights, so it cannot be blended. Run or "
                "pack it again with --retrain."
            )
        with result.verified():
            members[name] = Fitted.load(result.folder / MODEL)
    if tables := [each.table(LEARNT) for each in results.values() if each.has(LEARNT)]:
        (learnt := pl.concat(tables).unique().sort("key")).write_parquet(
            folder / f"{LEARNT}.parquet"
        )
        log = unscored(log, SPLITS.require(task), learnt)
    fitted = train(task.recipe, log, seed=task.seed, device=task.device, pretrained=members)
    fitted.save(folder / MODEL)
    began = (each.facts.get("warm_start") for each in results.values())
    return read_manifest(folder / MODEL / MANIFEST) | {
        "warm_start": next(filter(None, began), None)
    }


def _train(task: Task, folder: Path) -> Facts:
    """Put the task's model in `folder`, and return its manifest.

    The manifest gains `warm_start`, the champion that the model began from, and a note on that.
    """
    if TUNED_SETTINGS.is_needed(task):
        TUNED_SETTINGS.require(task)
    recipe, job, target = recipe_of(task), model_job_id(task), folder / MODEL
    if copy_if_trained(lambda: packed_result(task, job) or best_trials_model(task), target):
        return read_manifest(target / MANIFEST)
    log, found = log_for(task, recipe), inheritance(task)
    if isinstance(found, Inheritance):
        found.learnt.write_parquet(folder / f"{LEARNT}.parquet")
        log, start = unscored(log, SPLITS.require(task), found.learnt), found.weights
        # A training must not be resumed from a checkpoint that began from other weights.
        name = f"{MODEL}.{digest(found.champion)}"
        fitted = fit(TRAINED_MODEL, task, start.shortened(recipe), log, folder, name, start=start)
        champion, notes = found.champion, [found.note]
    else:
        fitted = fit(TRAINED_MODEL, task, recipe, log, folder, MODEL)
        champion, notes = None, [found] if found else []
    fitted.save(target)
    manifest = read_manifest(target / MANIFEST)
    return manifest | {"warm_start": champion, "notes": [*manifest["notes"], *notes]}


def _build_model(task: Task, folder: Path) -> Facts:
    manifest = (_blend if task.recipe.members else _train)(task, folder)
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


TRAINED_MODEL: Stage = Stage(
    name="trained_model",
    description="The weights of the best epoch on validation, with the ids that they belong to.",
    version=TRAINER_VERSION,
    upstream=(SPLITS, SOURCE_ENCODER, TARGET_ENCODER),
    inputs=_inputs,
    build=_build_model,
    checks=(*WEIGHT_CHECKS, *ID_MAP_CHECKS),
    previews=("epochs", "tensors"),
    before=_train_members,
    still_holds=_still_holds,
    per_experiment=True,
)
