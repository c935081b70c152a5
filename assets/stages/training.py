"""`source_encoder`, `target_encoder` and `trained_model`: the stages that store weights."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandera.polars as pa
import polars as pl

from ...models import Fitted, NextstopError, Recipe, train
from ...models.files import read_manifest
from ...models.fitted import MANIFEST, WEIGHTS
from ...models.pack import finished_result
from ..checks import Check, Schema
from ..numbering import Numbering
from ..stage import Stage, Task
from ..store import Facts
from .splits import NUMBERING_CHECKS, SPLITS, load_log

# Raised when the trainer gives other weights for the same recipe.
_TRAINER_VERSION = 1

WARMUP = "warmup"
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


def _fit(stage: Stage, task: Task, folder: Path, name: str, recipe: Recipe) -> Facts:
    """Put a trained model in `folder / name`, and return its manifest."""
    key, fingerprint = stage.key(task), stage.fingerprint(task)
    if task.inbox and (packed := finished_result(task.inbox, job_id(fingerprint, name))):
        shutil.copytree(packed, folder / name)
    else:
        splits = SPLITS.require(task)
        require_places(recipe, Numbering.read(splits))
        train(
            recipe,
            load_log(splits),
            seed=task.seed,
            device=task.device,
            pretrained=_pretrained(task) if recipe.warmup() else None,
            checkpoint=task.store.work(key, fingerprint) / f"{name}.checkpoint.safetensors",
            on_epoch=partial(task.on_epoch, key, recipe) if task.on_epoch else None,
        ).save(folder / name)
    return read_manifest(folder / name / MANIFEST)


def job_id(fingerprint: str, name: str) -> str:
    """What a pack calls the training of one model of a result."""
    return f"{fingerprint}-{name}"


def require_places(recipe: Recipe, numbering: Numbering) -> None:
    if "coordinates" in recipe.needs() and len(ids := numbering.unplaced()):
        raise NextstopError(
            f"This experiment needs coordinates for every item, and {len(ids):,} have none, such "
            f"as {ids[0]!r}. Fill them in, or remove those items' rows."
        )


def _pretrained(task: Task) -> Fitted | None:
    """The stored warm-up. If it came from a pack without weights, the trainer repeats it."""
    folder = TARGET_ENCODER.require(task).folder / WARMUP
    return Fitted.load(folder) if (folder / WEIGHTS).exists() else None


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


def _encoder_stage(
    name: str, description: str, recipes: Callable[[Recipe], dict[str, Recipe]]
) -> Stage:
    """A stage that holds the named encoders which `recipes` gives for an experiment."""

    def inputs(task: Task) -> object:
        wanted = recipes(task.recipe).items()
        return {role: [recipe.identity(), task.seed] for role, recipe in wanted}

    def build(task: Task, folder: Path) -> Facts:
        wanted = recipes(task.recipe).items()
        manifests = {role: _fit(stage, task, folder, role, recipe) for role, recipe in wanted}
        _write_tables(folder, manifests)
        held = [f"{role} ({len(m['epochs'])} epochs)" for role, m in manifests.items()]
        return {"encoders": ", ".join(held) or "none: this recipe needs no such encoder"}

    stage = Stage(
        name=name,
        description=description,
        version=_TRAINER_VERSION,
        upstream=(SPLITS,),
        inputs=inputs,
        build=build,
        checks=_CHECKS,
        previews=("epochs",),
        per_experiment=True,
    )
    return stage


SOURCE_ENCODER = _encoder_stage(
    "source_encoder",
    "Encoders pretrained on a source domain. A recipe for one domain needs none.",
    lambda recipe: {},
)
TARGET_ENCODER = _encoder_stage(
    "target_encoder",
    "The encoder that a warm-up with uniform negatives leaves, if the recipe asks for one.",
    lambda recipe: {WARMUP: warmup} if (warmup := recipe.warmup()) else {},
)


def _build_model(task: Task, folder: Path) -> Facts:
    manifest = _fit(TRAINED_MODEL, task, folder, MODEL, task.recipe)
    _write_tables(folder, {MODEL: manifest})
    splits = SPLITS.require(task)
    Numbering.read(splits).write(folder)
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
    inputs=lambda task: [task.recipe.identity(), task.seed],
    build=_build_model,
    checks=(*_CHECKS, *NUMBERING_CHECKS),
    previews=("epochs", "tensors"),
    per_experiment=True,
)
