"""A simulated catalogue as an exported model, made without the pipeline to save time."""

from pathlib import Path
from time import perf_counter

import numpy as np
import polars as pl
from timing import simulated_log

from nextstop.assets.settings import DatasetSettings, validate
from nextstop.assets.store import IdMap, Result
from nextstop.models import Epoch, Fitted, Learner, Log, Recipe, Timeline
from nextstop.models.kernels.devices import tuned_for_steps
from nextstop.models.training import MODEL
from nextstop.models.training.step import Step

EVENTS_EACH = 50
_COLUMNS = ("user", "item", "time", "latitude", "longitude", "category")


def write_export(folder: Path, experiment: str, users: int, items: int, seconds: float) -> None:
    """The model trains for `seconds`, which is a part of one epoch."""
    log = simulated_log(users, EVENTS_EACH, items)
    recipe = Recipe.resolve(experiment, log)
    model = recipe.build(log.catalogue)
    model.fit(log.training())
    if isinstance(model, Learner):
        _train(recipe, model, log, seconds)
    Fitted(recipe, 0, "cpu", model.eval(), [], 0).save(folder / MODEL)
    id_map = _id_map(log)
    id_map.write(folder)
    _events(log, id_map).write_parquet(folder / "events.parquet", compression="lz4")
    table = {"files": ["simulated.csv"], "simulated": True, "columns": {c: c for c in _COLUMNS}}
    settings = validate(DatasetSettings, table).without_folders()
    Result.seal(folder, {"settings": settings, "repeats": True, "has_weights": True})


def _train(recipe: Recipe, model: Learner, log: Log, seconds: float) -> None:
    step = Step(recipe, model, Timeline(log.training()))
    step.sampler.start_epoch(Epoch([], lambda: iter(())))
    with tuned_for_steps():
        until = perf_counter() + seconds
        for batch in step.shuffled_batches():
            step(batch)
            if perf_counter() > until:
                break


def _names(kind: str, numbers: np.ndarray) -> pl.Series:
    """They sort as their numbers do."""
    return f"sim-{kind}-" + pl.Series(numbers).cast(pl.String).str.zfill(7)


def _id_map(log: Log) -> IdMap:
    catalogue = log.catalogue
    items = pl.DataFrame(catalogue.coordinates, ["latitude", "longitude"]).with_columns(
        item_id=_names("place", np.arange(catalogue.items)),
        category=_names("kind", catalogue.category),
        domain=pl.lit(None, pl.String),
        is_target=True,
    )
    return IdMap(items, _names("user", log.user).to_frame("user_id"))


def _events(log: Log, id_map: IdMap) -> pl.DataFrame:
    return id_map.items[log.item].with_columns(
        user_id=id_map.users["user_id"].gather(log.sequence),
        timestamp=pl.Series(log.time * 1_000_000).cast(pl.Datetime("us", "UTC")),
        hour_of_week=pl.Series(log.hour),
        order=pl.lit(None, pl.Float64),
    )
