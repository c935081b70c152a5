"""`tuned_settings`: an experiment's trials, and the settings of the best one on validation."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandera.polars as pa
import polars as pl

from ....models import Recipe
from ....models.core import DamagedError
from ....models.training import MODEL, best_of, settings_of, with_settings
from ...store import Check, Facts, Result, Schema, Stage, Task, rule
from ..splits import SPLITS
from .proposals import importances
from .trial import TRIAL, outcome, run_trials, searched_inputs, trial_tasks


class Trials(Schema):
    """Trials count from 0, and the best one is complete and no worse than the defaults."""

    trial: int
    state: str = pa.Field(isin=["complete", "pruned", "failed"])
    value: float = pa.Field(ge=0, le=1, nullable=True)
    epochs: int = pa.Field(ge=0)
    seconds: float = pa.Field(ge=0)
    is_best: bool
    settings: str
    reason: str = pa.Field(nullable=True)

    counted = rule("trials 0, 1, 2, ...", pl.col("trial") == pl.int_range(pl.len()))
    no_worse = rule(
        "a best trial that is complete and at least level with the first",
        ~pl.col("is_best")
        | ((pl.col("state") == "complete") & (pl.col("value") >= pl.first("value"))),
    )


def _is_tuned(task: Task) -> bool:
    return bool(task.experiment and task.experiment.trials)


def _inputs(task: Task) -> object:
    return [searched_inputs(task), len(trial_tasks(task))] if _is_tuned(task) else None


def _build(task: Task, folder: Path) -> Facts:
    assert task.experiment is not None
    trials = [outcome(TRIAL.require(each)) for each in trial_tasks(task)]
    space, best = dict(task.experiment.space), best_of(trials) if trials else None
    rows = [
        {"trial": number, "epochs": len(each.curve), "is_best": number == best}
        | {name: getattr(each, name) for name in ("state", "value", "seconds", "reason")}
        | {"settings": json.dumps(settings_of(task.recipe, space) | each.settings)}
        for number, each in enumerate(trials)
    ]
    pl.DataFrame(rows, schema=Trials.dtypes()).write_parquet(folder / "trials.parquet")
    if best is None:
        return {"best_settings": {}, "note": "This experiment is not tuned."}
    return {
        "best_trial": best,
        "best_settings": trials[best].settings,
        "best_value": trials[best].value,
        "default_value": trials[0].value,
        "importances": importances(task.recipe, space, trials),
    }


TUNED_SETTINGS = Stage(
    name="tuned_settings",
    description="With `trials`, the settings that a search finds best on validation.",
    version=1,
    upstream=(SPLITS,),
    inputs=_inputs,
    build=_build,
    checks=(Check("trials", "trials", Trials),),
    previews=("trials",),
    per_experiment=True,
    per_seed=False,
    is_needed=_is_tuned,
    before=run_trials,
)


def _search(task: Task) -> Result | None:
    with suppress(DamagedError):
        return TUNED_SETTINGS.stored(task) if _is_tuned(task) else None
    return None


def is_searched(task: Task) -> bool:
    """Whether the task's settings are known, as they always are for one that is not tuned."""
    return not _is_tuned(task) or _search(task) is not None


def recipe_of(task: Task) -> Recipe:
    """The task's recipe, with the best settings of its search, and of its members', once known."""
    if members := task.members():
        names = (name for name, _ in task.recipe.members)
        return replace(task.recipe, members=tuple(zip(names, map(recipe_of, members), strict=True)))
    search = _search(task)
    return with_settings(task.recipe, search.facts["best_settings"]) if search else task.recipe


def best_trials_model(task: Task) -> Path | None:
    """The folder of the weights that the best trial has left, if they are this task's model."""
    if task.seed or not (search := _search(task)):
        return None
    best = TRIAL.reusable(replace(task, seed=search.facts["best_trial"]))
    if best is None or outcome(best).settings != search.facts["best_settings"]:
        return None
    return best.folder / MODEL if (best.folder / MODEL).exists() else None
