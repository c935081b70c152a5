"""Finds the stored model that serves an experiment, to recommend with it or to export it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack

import polars as pl

from ...models import NextstopError
from ...models.core import DamagedError, unknown
from ...models.evaluation import require_length
from ..stages import RAW_EVENTS, RECOMMENDATIONS, TRAINED_MODEL, attempted
from ..store import Dataset, IdMap, Key, Result, Stage, Task, Workspace
from .history import History
from .recommender import Recommender, Served, Users, user_ids, with_item_columns


class Choices(TypedDict, total=False):
    """The further options of `Recommender.recommend`."""

    history: History | None
    new_only: bool
    behaviours: Sequence[str]
    new_items: str | Path | None
    new_users: str | Path | None
    among_new: bool


def recommend(
    workspace: Workspace,
    dataset: str,
    experiment: str,
    *,
    users: Users | None = None,
    k: int = 10,
    device: str = "auto",
    **choices: Unpack[Choices],
) -> Served:
    """Recommend with the last good model of `experiment`. See `Recommender.recommend`."""
    loaded = workspace.dataset(dataset)
    key, trained, warnings = _last_good(loaded, experiment)
    given = choices.get("history") is not None
    if not trained.facts["has_weights"]:
        plain = not (given or any(choices.values()))
        lists = _stored_lists(loaded, key, users, k, plain=plain)
        return with_item_columns(lists, IdMap.read(trained), warnings)
    events = None if given else _stored(loaded, RAW_EVENTS)
    served = Recommender(trained, loaded.settings, events, device).recommend(users, k=k, **choices)
    return replace(served, warnings=warnings + served.warnings)


def export(
    workspace: Workspace, dataset: str, experiment: str, folder: str | Path, *, events: bool = True
) -> list[str]:
    """Write the last good model to `folder`, for `Recommender.load`. Return any warnings."""
    loaded = workspace.dataset(dataset)
    key, trained, warnings = _last_good(loaded, experiment)
    if not trained.facts["has_weights"]:
        raise NextstopError(f"{experiment} came from a pack without its weights. {_retrain(key)}")
    raw = _stored(loaded, RAW_EVENTS) if events else None
    Recommender(trained, loaded.settings, raw).save(folder)
    return warnings


def _last_good(dataset: Dataset, experiment: str) -> tuple[Key, Result, list[str]]:
    """Choose the lowest fresh seed's model, or else the lowest stored one, with a warning."""
    store, known = dataset.workspace.store, attempted(dataset)
    keys = [Key(dataset.name, TRAINED_MODEL.name, *each) for each in known if each[0] == experiment]
    for key in keys:
        if result := _up_to_date(dataset, key):
            return key, _intact(key, result), []
    warning = (
        f"{experiment} on {dataset.name} is stale: its data or settings have changed. These lists "
        f"are from the last good model; `nextstop run {dataset.name} -e {experiment}` renews it."
    )
    for key in keys:
        if result := store.current(key):
            lists = replace(key, asset=RECOMMENDATIONS.name)
            final = store.current(lists) if dataset.settings.refit else None
            return key, _intact(key, final if final and final.facts["refit"] else result), [warning]
    trained = (key for key in store.keys(dataset.name, TRAINED_MODEL.name) if store.pointer(key))
    error = unknown("trained experiment", experiment, {str(key.experiment) for key in trained})
    raise NextstopError(f"{error} Train it with `nextstop run {dataset.name} -e {experiment}`.")


def _up_to_date(dataset: Dataset, key: Key) -> Result | None:
    """The result whose weights serve today's data and settings, if it is stored."""
    stage = RECOMMENDATIONS if dataset.settings.refit else TRAINED_MODEL
    try:
        return stage.stored(Task(dataset, dataset.experiment(str(key.experiment)), key.seed or 0))
    except DamagedError:
        raise
    except NextstopError:  # its file or its settings are gone
        return None


def _intact(key: Key, result: Result | None) -> Result:
    if result is None or result.rejected:
        raise NextstopError(f"{key} is missing or has failed a check. `nextstop run` rebuilds it.")
    result.verify()
    return result


def _stored(dataset: Dataset, stage: Stage, like: Key | None = None) -> Result:
    key = replace(like or Key(dataset.name, ""), asset=stage.name)
    return _intact(key, dataset.workspace.store.current(key))


def _stored_lists(
    dataset: Dataset, key: Key, users: Users | None, k: int, *, plain: bool
) -> pl.DataFrame:
    """Serve the stored lists, which are all that a model without its weights can give."""
    require_length(k)
    stored = _stored(dataset, RECOMMENDATIONS, key)
    lists = stored.table("recommendations").filter(pl.col("rank") <= k)
    ids = lists["user_id"] if users is None else user_ids(users)
    if not plain or k > stored.facts["k"] or not ids.is_in(lists["user_id"].implode()).all():
        raise NextstopError(
            f"{key.experiment} came from a pack without its weights, so there are only the stored "
            f"lists of {stored.facts['k']} for the dataset's own users. {_retrain(key)}"
        )
    return lists.filter(pl.col("user_id").is_in(ids.implode())).with_columns(fallback=False)


def _retrain(key: Key) -> str:
    """The advice on how to get the weights of a model that came without them."""
    seeds = f" --seeds {key.seed + 1}" if key.seed else ""
    command = f"nextstop run {key.dataset} -e {key.experiment}{seeds} --retrain"
    return f"`{command}` trains it again, and pack takes --retrain too."
