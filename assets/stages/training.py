"""`source_encoder`, `target_encoder` and `trained_model`: the stages that store weights."""

import shutil
from functools import partial
from pathlib import Path

import pandera.polars as pa
import polars as pl

from ...models import NextstopError, Recipe, train
from ...models.files import read_manifest
from ...models.fitted import MANIFEST, WEIGHTS, load_encoders
from ...models.pack import finished_result
from ...models.recipe import MERGED, SOURCE, TARGET, TEACHER, WARMUP
from ..checks import Check, Schema
from ..content import Content
from ..numbering import Numbering
from ..stage import Stage, Task, digest
from ..store import Facts, Result
from .content_features import CONTENT_FEATURES
from .splits import NUMBERING_CHECKS, SPLITS, load_log

# Raised when the trainer gives other weights for the same recipe.
_TRAINER_VERSION = 1

MODEL = "model"


class Tensors(Schema):
    """Every tensor has a shape without an empty axis, and only finite values."""

    model: str
    name: str
    shape: pl.List = pa.Field(dtype_kwargs={"inner": pl.Int64()})
    finite: bool = pa.Field(eq=True)

    @pa.dataframe_check(error="no empty axis")
    def sized(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return data.lazyframe.select(pl.col("shape").list.min().fill_null(1) > 0)


class Epochs(Schema):
    """Epochs count from 1, each with a finite loss and some targets."""

    model: str
    epoch: int
    loss: float = pa.Field(gt=-float("inf"), lt=float("inf"))
    valid_ndcg: float = pa.Field(ge=0, le=1, nullable=True)
    valid_recall: float = pa.Field(ge=0, le=1, nullable=True)
    seconds: float = pa.Field(gt=0)
    targets: int = pa.Field(gt=0)

    @pa.dataframe_check(error="epochs 1, 2, 3, ...")
    def counted(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return data.lazyframe.select(pl.col("epoch") == pl.int_range(pl.len()).over("model") + 1)


class Diagnostics(Schema):
    """Each epoch's diagnostics are shares."""

    model: str
    epoch: int = pa.Field(ge=1)
    name: str
    share: float = pa.Field(ge=0, le=1)


_TABLES: dict[str, type[Schema]] = {
    "tensors": Tensors,
    "epochs": Epochs,
    "diagnostics": Diagnostics,
}
_CHECKS = tuple(Check(name, name, schema) for name, schema in _TABLES.items())


def content_of(task: Task, recipe: Recipe | None = None) -> Result | None:
    """The features, if the task's recipe or an encoder's `recipe` reads any."""
    reads = "content" in (recipe or task.recipe).needs()
    return CONTENT_FEATURES.verified(task) if reads else None


def _made_of(task: Task, recipe: Recipe) -> list[object]:
    """Only a recipe that reads content goes stale with it."""
    content = [CONTENT_FEATURES.fingerprint(task)] if "content" in recipe.needs() else []
    return [recipe.identity(), task.seed, *content]


def job_id(task: Task, recipe: Recipe | None = None) -> str:
    """What the training of the task's model, or of an encoder's `recipe`, is known by."""
    made_of = [_TRAINER_VERSION, SPLITS.fingerprint(task), *_made_of(task, recipe or task.recipe)]
    return f"{digest(made_of)}-{'encoder' if recipe else MODEL}"


def stored_encoder(task: Task, job: str) -> Path | None:
    """The folder of a trained encoder, whichever experiment it was for and whatever its role."""
    for stage in (SOURCE_ENCODER, TARGET_ENCODER):
        for result in task.store.results(task.dataset.name, stage.name):
            role = result.facts.get("jobs", {}).get(job)
            if role and not (result.rejected or result.damaged_files()):
                return result.folder / str(role)
    return None


def _fit(stage: Stage, task: Task, folder: Path, name: str, encoder: Recipe | None = None) -> Facts:
    """Put the task's model or an `encoder` in `folder / name`, and return its manifest."""
    key, job, recipe = stage.key(task), job_id(task, encoder), encoder or task.recipe
    done = (encoder and stored_encoder(task, job)) or (
        task.inbox and finished_result(task.inbox, job)
    )
    if done:
        shutil.copytree(done, folder / name)
    else:
        splits, work = SPLITS.require(task), task.store.work(key, stage.fingerprint(task))
        require_places(recipe, Numbering.read(splits))
        above = [each.require(task).folder for each in stage.upstream if each is not SPLITS]
        roles = {
            role: at / role
            for at in (*above, folder)
            for role in recipe.encoders()
            if (at / role).exists()
        }
        train(
            recipe,
            load_log(splits, content_of(task, recipe)),
            seed=task.seed,
            device=task.device,
            pretrained=load_encoders(roles),
            checkpoint=work / f"{name}.checkpoint.safetensors",
            on_epoch=partial(task.on_epoch, key, recipe) if task.on_epoch else None,
        ).save(folder / name)
    return read_manifest(folder / name / MANIFEST)


def require_places(recipe: Recipe, numbering: Numbering) -> None:
    if "coordinates" in recipe.needs() and len(ids := numbering.unplaced()):
        raise NextstopError(
            f"This experiment needs coordinates for every item, and {len(ids):,} have none, such "
            f"as {ids[0]!r}. Fill them in, or remove those items' rows."
        )


def _write_tables(folder: Path, manifests: dict[str, Facts]) -> None:
    rows: dict[str, list[Facts]] = {name: [] for name in _TABLES}
    for model, manifest in manifests.items():
        rows["tensors"] += [{"model": model, **tensor} for tensor in manifest["tensors"]]
        for epoch in manifest["epochs"]:
            rows["epochs"].append({"model": model, **epoch})
            rows["diagnostics"] += [
                {"model": model, "epoch": epoch["epoch"], "name": name, "share": share}
                for name, share in epoch["diagnostics"].items()
            ]
    for name, schema in _TABLES.items():
        pl.DataFrame(rows[name], schema=schema.dtypes()).write_parquet(folder / f"{name}.parquet")


def _encoder_stage(name: str, description: str, roles: tuple[str, ...], *above: Stage) -> Stage:
    """A stage that holds those of an experiment's `Recipe.encoders` that have these `roles`."""

    def recipes(task: Task) -> dict[str, Recipe]:
        return {role: recipe for role, recipe in task.recipe.encoders().items() if role in roles}

    def inputs(task: Task) -> object:
        return {role: _made_of(task, recipe) for role, recipe in recipes(task).items()}

    def build(task: Task, folder: Path) -> Facts:
        wanted = recipes(task).items()
        manifests = {role: _fit(stage, task, folder, role, recipe) for role, recipe in wanted}
        _write_tables(folder, manifests)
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
        checks=_CHECKS,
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
    _write_tables(folder, {MODEL: manifest})
    splits = SPLITS.require(task)
    Numbering.read(splits).write(folder)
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
        "has_weights": (folder / MODEL / WEIGHTS).exists(),
        "repeats": splits.facts["repeats"],
        "notes": manifest["notes"],
    }


TRAINED_MODEL = Stage(
    name="trained_model",
    description="The weights of the best epoch on validation, with the ids that they belong to.",
    version=_TRAINER_VERSION,
    upstream=(SPLITS, SOURCE_ENCODER, TARGET_ENCODER),
    inputs=lambda task: _made_of(task, task.recipe),
    build=_build_model,
    checks=(*_CHECKS, *NUMBERING_CHECKS),
    previews=("epochs", "tensors"),
    per_experiment=True,
)
