"""Which of a workspace's stored models serves an experiment, and its lists."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from ..models import NextstopError
from ..models.errors import unknown
from .numbering import Numbering
from .recommender import Recommender, Served, require_length, user_ids
from .stage import Stage, Task
from .stages import RAW_EVENTS, RECOMMENDATIONS, TRAINED_MODEL
from .store import Key, Result
from .workspace import Dataset


def recommend(
    dataset: Dataset,
    experiment: str,
    *,
    users: Sequence[str] = (),
    k: int = 10,
    device: str = "auto",
    **options: Any,
) -> Served:
    """Lists from the last good model of `experiment`. See `Recommender.recommend`."""
    key, trained, warnings = _last_good(dataset, experiment)
    if not trained.facts["has_weights"]:
        lists = _stored_lists(dataset, key, user_ids(users), k, plain=not any(options.values()))
        return Served.of(lists, Numbering.read(trained), warnings)
    events = None if options.get("history") else _stored(dataset, RAW_EVENTS)
    served = Recommender(trained, dataset.settings, events, device).recommend(users, k=k, **options)
    return replace(served, warnings=warnings + served.warnings)


def export(dataset: Dataset, experiment: str, folder: Path, *, events: bool = True) -> list[str]:
    """Write that model, with its users' `events`, for `Recommender.load`. Returns any warnings."""
    _, trained, warnings = _last_good(dataset, experiment)
    if not trained.facts["has_weights"]:
        raise NextstopError(f"{experiment} came from a pack without its weights.")
    Recommender(trained, dataset.settings, _stored(dataset, RAW_EVENTS) if events else None).save(
        folder
    )
    return warnings


def _last_good(dataset: Dataset, experiment: str) -> tuple[Key, Result, list[str]]:
    """The lowest fresh seed, or else the lowest stored one with a warning."""
    store = dataset.workspace.store
    keys = store.keys(dataset.name, TRAINED_MODEL.name)
    stored = {key: result for key in keys if (result := store.current(key))}
    own = {key: result for key, result in stored.items() if key.experiment == experiment}
    if not own:
        error = unknown("trained experiment", experiment, {str(key.experiment) for key in stored})
        raise NextstopError(f"{error} Train it with `nextstop run {dataset.name} -e {experiment}`.")
    fresh = [key for key in own if _is_fresh(dataset, key)]
    key = (fresh or list(own))[0]
    warning = (
        f"{experiment} on {dataset.name} is stale: its data or settings have changed. These lists "
        f"are from the last good model; `nextstop run {dataset.name} -e {experiment}` renews it."
    )
    final = store.current(replace(key, asset=RECOMMENDATIONS.name))
    refitted = dataset.settings.refit and final and final.facts["refit"]
    return key, _intact(key, final if refitted else own[key]), [] if fresh else [warning]


def _is_fresh(dataset: Dataset, key: Key) -> bool:
    try:
        task = Task(dataset, dataset.experiment(str(key.experiment)), key.seed or 0)
        return (RECOMMENDATIONS if dataset.settings.refit else TRAINED_MODEL).fresh(
            task
        ) is not None
    except NextstopError:  # its file or its settings are gone
        return False


def _intact(key: Key, result: Result | None) -> Result:
    if result is None or result.rejected or result.damaged_files():
        if result:
            result.reject("It was found damaged when it was read.")
        raise NextstopError(f"{key} is missing or damaged. `nextstop run` rebuilds it.")
    return result


def _stored(dataset: Dataset, stage: Stage, like: Key | None = None) -> Result:
    key = replace(like or Key(dataset.name, ""), asset=stage.name)
    return _intact(key, dataset.workspace.store.current(key))


def _stored_lists(
    dataset: Dataset, key: Key, users: pl.Series, k: int, *, plain: bool
) -> pl.DataFrame:
    """All that a model without weights can give."""
    require_length(k)
    stored = _stored(dataset, RECOMMENDATIONS, key)
    lists = stored.table("recommendations").filter(pl.col("rank") <= k)
    if not plain or k > stored.facts["k"] or not users.is_in(lists["user_id"].implode()).all():
        raise NextstopError(
            f"{key.experiment} came from a pack without its weights, so there are only the stored "
            f"lists of {stored.facts['k']} for the dataset's own users."
        )
    wanted = lists.filter(pl.col("user_id").is_in(users.implode())) if len(users) else lists
    return wanted.with_columns(fallback=False)
