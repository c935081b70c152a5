"""`recommendations`: each user's top-k list after their whole history."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandera.polars as pa
import polars as pl

from ...models import Fitted, Log
from ...models.core import read_manifest
from ...models.evaluation import latest_lists, load_lists
from ...models.kernels import choose_device
from ...models.training import MANIFEST, MODEL, all_training, assembled, refit
from ..sources import ITEM, in_batches_of_users
from ..store import Check, Facts, IdMap, Schema, Stage, Task, digest
from .content import Content
from .evaluation import EVALUATION
from .splits import SPLITS, load_histories
from .training import SOURCE_ENCODER, TARGET_ENCODER, TRAINED_MODEL
from .tuning import recipe_of


class Recommendations(Schema):
    """A user's list has ranks 1, 2, 3, ..., distinct items, and finite scores that never rise."""

    user_id: str
    rank: int
    item_id: str
    score: float = pa.Field(gt=-float("inf"), lt=float("inf"))
    domain: str = pa.Field(nullable=True)

    @pa.dataframe_check(error="ranks 1, 2, 3, ... of distinct items with falling scores")
    def ordered(cls, data: pa.PolarsData) -> pl.LazyFrame:
        counted = pl.col("rank") == pl.int_range(pl.len()) + 1
        falling = pl.col("score").diff().fill_null(0) <= 0
        distinct = pl.struct(ITEM).is_first_distinct()
        return data.lazyframe.select((counted & falling & distinct).over("user_id"))


def _build(task: Task, folder: Path) -> Facts:
    splits, trained = SPLITS.require(task), TRAINED_MODEL.require(task)
    id_map, settings = IdMap.read(splits), task.dataset.settings
    k, refits = settings.top_k, settings.refit
    log, user_ids = load_histories(splits, trained)
    if refits:
        (fitted := _refitted_before(task) or _refitted(task, log)).save(folder / MODEL)
        replace(id_map, users=user_ids.to_frame()).write(folder)
        if trained.has("content_features"):
            Content.read(trained).write(folder)
        lists = latest_lists(fitted.model, all_training(log), k)
    elif trained.facts["has_weights"]:
        lists = latest_lists(Fitted.load(trained.folder / MODEL, task.device).model, log, k)
    else:
        lists = load_lists(trained.folder / MODEL, k)
    table = id_map.name_lists(lists, user_ids)
    table.write_parquet(folder / "recommendations.parquet")
    sizes = {"users": table["user_id"].n_unique(), "k": k, "items": table.n_unique(ITEM)}
    return sizes | {"refit": refits, "has_weights": refits, "repeats": log.repeats}


def _refitted_before(task: Task) -> Fitted | None:
    """The refitted model that was stored with this experiment's lists for another k, if any."""
    stored = task.store.results(task.dataset.name, RECOMMENDATIONS.name)
    for k in sorted({result.facts["k"] for result in stored}):
        dataset = replace(task.dataset, settings=replace(task.dataset.settings, top_k=k))
        if result := RECOMMENDATIONS.reusable(replace(task, dataset=dataset)):
            with result.verified():
                return Fitted.load(result.folder / MODEL, task.device)
    return None


def _refitted_blend(task: Task, log: Log) -> Fitted:
    """No validation rows are left to learn a blend on, so refitted members keep their weights."""
    blend, members = Fitted.load(TRAINED_MODEL.require(task).folder / MODEL), {}
    tasks = {digest(recipe_of(each).identity()): each for each in task.members()}
    for name, recipe in blend.recipe.members:
        for stage in (TRAINED_MODEL, EVALUATION, RECOMMENDATIONS):
            result = stage.materialize(tasks[digest(recipe.identity())]).result
        with result.verified():
            members[name] = Fitted.load(result.folder / MODEL)
    weights, device = blend.model.get_buffer("weights"), choose_device(task.device)
    return assembled(blend.recipe, members, weights, all_training(log), task.seed, device)


def _refitted(task: Task, log: Log) -> Fitted:
    if task.recipe.members:
        return _refitted_blend(task, log)
    stages = SOURCE_ENCODER, TARGET_ENCODER, TRAINED_MODEL
    manifests = (p for stage in stages for p in stage.require(task).folder.glob(f"*/{MANIFEST}"))
    key, trained = RECOMMENDATIONS.key(task), TRAINED_MODEL.require(task)
    start = Fitted.load(trained.folder / MODEL).model if trained.facts.get("warm_start") else None
    return refit(
        recipe_of(task),
        log,
        {path.parent.name: read_manifest(path)["best_epoch"] for path in manifests},
        seed=task.seed,
        device=task.device,
        checkpoints=task.store.work(key, RECOMMENDATIONS.fingerprint(task)),
        on_epoch=partial(task.on_epoch, key, task.recipe) if task.on_epoch else None,
        start=start,
    )


RECOMMENDATIONS: Stage = Stage(
    name="recommendations",
    description="Each user's top-k list after their whole history, in the dataset's own ids.",
    version=1,
    upstream=(EVALUATION,),
    inputs=lambda task: [task.dataset.settings.top_k, task.dataset.settings.refit],
    build=_build,
    checks=(Check("recommendations", "recommendations", Recommendations, in_batches_of_users),),
    previews=("recommendations",),
    per_experiment=True,
)
