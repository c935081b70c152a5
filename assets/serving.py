"""Top-k lists from a stored model, for any user and any history."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from ..models import Fitted, Log, NextstopError, SettingError, Timeline, top_k
from ..models.errors import unknown
from ..models.recommenders import ModelConfig
from .arrivals import Arrivals
from .history import read_history
from .numbering import Numbering
from .reading.domains import ITEM
from .stage import Stage, Task
from .stages import RAW_EVENTS, RECOMMENDATIONS, TRAINED_MODEL
from .stages.filtered_sequences import as_sets, in_order, rated_well
from .stages.training import MODEL
from .store import Key, Result
from .workspace import Dataset

MAX_ENTRIES = 50_000_000


@dataclass(frozen=True)
class Served:
    """`lists` has `user_id, rank, item_id, score, fallback`, then the item's own columns."""

    lists: pl.DataFrame
    warnings: list[str]


def recommend(
    dataset: Dataset,
    experiment: str,
    *,
    users: Sequence[str] = (),
    history: Path | None = None,
    k: int = 10,
    new_only: bool = False,
    behaviours: Sequence[str] = (),
    new_items: Path | None = None,
    new_users: Path | None = None,
    among_new: bool = False,
    device: str = "auto",
) -> Served:
    """Lists from the last good model of `experiment`, at its lowest seed.

    Args:
        users: Whose lists. By default those in `history` and `new_users`, or else all who were in
            training. Someone of whom the model can read nothing gets the most popular items: a
            `fallback`.
        history: A file laid out like the dataset's, read in place of the stored events.
        new_only: Leave out visited items, as is always done where `repeats` is false.
        behaviours: What the user should do with the items. By default, any target behaviour.
        new_items: Content of items that came after training, laid out like `content.items`.
        new_users: Likewise for users.
        among_new: Rank the new items alone.
    """
    if k < 1:
        raise SettingError(f"k must be at least 1, not {k}.")
    key, trained, warnings = _last_good(dataset, experiment)
    arrivals = Arrivals(trained, dataset.settings, new_items, new_users)
    numbering, asked = arrivals.numbering, pl.Series([u.strip() for u in users], dtype=pl.String)
    if among_new and arrivals.first_new == len(numbering.items):
        raise SettingError("There are no new items to rank. Give their content with --new-items.")
    request = numbering.request(behaviours)
    if trained.facts["has_weights"]:
        if history:
            rows = read_history(history, dataset.settings, numbering)
        else:
            rows = _stored(dataset, RAW_EVENTS).table("events")
        events = in_order(as_sets(rated_well(rows, dataset.settings), dataset.settings))
        if not users:
            asked = pl.concat([events["user_id"], arrivals.users]) if history else arrivals.users
        everyone = asked if len(asked) else numbering.users["user_id"]
        log, ids = arrivals.log(events, repeats=trained.facts["repeats"], user_ids=everyone)
        if len(ids) * min(k, log.catalogue.target_items) > MAX_ENTRIES:
            raise SettingError(
                f"{len(ids):,} lists of {k:,} pass the limit of {MAX_ENTRIES:,} rows."
            )
        fitted = Fitted.load(trained.folder / MODEL, device)
        _require_answerable(fitted.recipe.model, log, request)
        model, first = arrivals.model(fitted, events), arrivals.first_new * among_new
        timeline = Timeline(log, model.popularity.device, request=request)
        found = top_k(model, timeline, k, new_only=new_only or not log.repeats, first=first)
        fallback = np.diff(log.only(model.reads).offsets) == 0
        if log.user_content is not None:
            fallback &= ~log.user_content.any(1)
        lists = numbering.name_lists(found, ids).with_columns(fallback=fallback[found.sequence])
        warnings += arrivals.warnings + _unknowns(
            events.filter(pl.col("user_id").is_in(ids.implode())) if history else None,
            numbering,
            ids.filter(fallback),
        )
    else:
        plain = not (history or new_only or request or new_items or new_users)
        lists = _stored_lists(dataset, key, asked, k, plain=plain)
    own = [c for c in ("domain", "latitude", "longitude", "category") if numbering.items[c].count()]
    lists = lists.join(numbering.items, on=ITEM, nulls_equal=True, maintain_order="left")
    return Served(lists.select("user_id", "rank", "item_id", "score", "fallback", *own), warnings)


def _require_answerable(model: ModelConfig, log: Log, request: int) -> None:
    if request and not model.takes_request:
        raise SettingError(
            f"This {model.name} gives one list whatever the behaviour. eidp and sasrec-sets can be "
            "asked for one."
        )
    if lost := " and ".join(sorted(model.needs() - log.offers())):
        raise SettingError(f"{model.name} was trained with {lost}, which the events now lack.")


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
    return key, _intact(key, own[key]), [] if fresh else [warning]


def _is_fresh(dataset: Dataset, key: Key) -> bool:
    try:
        task = Task(dataset, dataset.experiment(str(key.experiment)), key.seed or 0)
        return TRAINED_MODEL.fresh(task) is not None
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


def _unknowns(
    history: pl.DataFrame | None, numbering: Numbering, strangers: pl.Series
) -> list[str]:
    warnings = []
    if history is not None and len(
        lost := history.join(numbering.items, on=ITEM, how="anti", nulls_equal=True)
    ):
        warnings.append(
            f"{len(lost):,} event(s) of the history are at items that the model does not know, "
            f"such as {lost['item_id'][0]!r}, and were passed over."
        )
    if len(strangers):
        warnings.append(
            f"{len(strangers):,} user(s), such as {strangers[0]!r}, have no event at a known item "
            "that the model reads, and get the most popular ones."
        )
    return warnings


def _stored_lists(
    dataset: Dataset, key: Key, users: pl.Series, k: int, *, plain: bool
) -> pl.DataFrame:
    """All that a model without weights can give."""
    stored = _stored(dataset, RECOMMENDATIONS, key)
    lists = stored.table("recommendations").filter(pl.col("rank") <= k)
    if not plain or k > stored.facts["k"] or not users.is_in(lists["user_id"].implode()).all():
        raise NextstopError(
            f"{key.experiment} came from a pack without its weights, so there are only the stored "
            f"lists of {stored.facts['k']} for the dataset's own users."
        )
    wanted = lists.filter(pl.col("user_id").is_in(users.implode())) if len(users) else lists
    return wanted.with_columns(fallback=False)
