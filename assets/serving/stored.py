"""Finds the stored model that serves a dataset, to recommend with it or to export it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypedDict, Unpack
from weakref import finalize

import polars as pl

from ...models import NextstopError
from ...models.core import DamagedError, unknown
from ...models.evaluation import require_length
from ..live import EventLog, has_log, open_log
from ..settings import is_bucket
from ..sources import ITEM
from ..stages import RAW_EVENTS, RECOMMENDATIONS, TRAINED_MODEL, attempted
from ..store import Champion, Dataset, IdMap, Key, Result, Stage, Task, Workspace, item_columns
from .champions import champion
from .destinations import require_destination, write_lists
from .items import Items
from .moments import When
from .options import Ids, listed
from .recommender import Recommender, read_export
from .supplied import History
from .tables import Served

_ROWS_AT_ONCE = 200_000
_ADDED_DATA = ("history", "new_items", "new_users")


class Choices(TypedDict, total=False):
    """The further options of `Recommender.recommend`."""

    history: History | None
    append: bool
    at: When | None
    near: str | Sequence[float] | None
    within_km: float | None
    category: Ids | None
    candidates: Ids | Path | None
    exclude: Ids | None
    new_only: bool
    explain: bool
    behaviours: Sequence[str]
    new_items: str | Path | None
    new_users: str | Path | None
    among_new: bool


def recommend(
    workspace: Workspace,
    dataset: str,
    experiment: str | None = None,
    *,
    users: Ids | None = None,
    k: int = 10,
    device: str = "auto",
    **choices: Unpack[Choices],
) -> Served:
    """Get the top-k recommendations for a dataset's users from a trained model.

    Each call loads the model. For many calls, use `load_recommender`.

    Args:
        dataset: The dataset's name.
        experiment: The experiment whose model is used. By default it is the dataset's champion.
            If the experiment is stale, its last good model is used, with a warning.
        users: One user id or several, as in the dataset's files. By default it is every user.
        k: The length of each list, at most.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where it is available.
        **choices: The other arguments of `Recommender.recommend`, such as `history` or `exclude`.

    Raises:
        NextstopError: If the dataset is unknown, there is no such trained model, or an argument
            is invalid.
    """
    loaded = workspace.dataset(dataset)
    key, trained, warnings = _chosen(loaded, experiment)
    if not trained.facts["has_weights"]:
        plain = all(v is None or v is False for n, v in choices.items() if n != "behaviours")
        plain &= not choices.get("behaviours")
        lists = _stored_lists(loaded, key, users, k, plain=plain)
        return _with_item_columns(loaded, lists, IdMap.read(trained), warnings)
    reads_stored = choices.get("history") is None or choices.get("append", False)
    model = on_dataset(loaded, trained, device, warnings, events=reads_stored)
    return model.recommend(users, k=k, **choices)


def save_lists(
    workspace: Workspace,
    dataset: str,
    to: str | Path,
    experiment: str | None = None,
    *,
    table: str | None = None,
    verbatim: bool = False,
    users: Ids | None = None,
    k: int = 10,
    device: str = "auto",
    **choices: Unpack[Choices],
) -> list[str]:
    """Write top-k recommendations to a file, an S3 object or a Postgres table.

    The new lists replace those at `to` atomically, so a failure leaves the old ones intact. The
    arguments that are not described here are those of `recommend`.

    Args:
        to: A path or an `s3://` address that ends in .parquet or .csv, or a `postgresql://` one.
        table: The table's name, for Postgres only. The table is created if it does not exist, and
            refused if it holds anything other than lists.
        verbatim: In CSV, do not escape text that a spreadsheet would run as a formula.

    Returns:
        The warnings, if any.
    """
    require_destination(to := str(to), table)
    loaded, warnings = workspace.dataset(dataset), dict[str, None]()
    _require_no_source(loaded, to)
    _, trained, notes = _chosen(loaded, experiment)

    def answers() -> Iterator[Served]:
        adds_data = any(choices.get(name) is not None for name in _ADDED_DATA)
        if users is not None or adds_data or not trained.facts["has_weights"]:
            yield recommend(
                workspace, dataset, experiment, users=users, k=k, device=device, **choices
            )
            return
        require_length(k)
        model, step = on_dataset(loaded, trained, device, notes), max(1, _ROWS_AT_ONCE // k)
        everyone = model.users()
        for start in range(0, max(1, len(everyone)), step):
            yield model.recommend(everyone[start : start + step], k=k, **choices)
            model.follower.release()

    def batches() -> Iterator[pl.DataFrame]:
        for served in answers():
            warnings.update(dict.fromkeys(served.warnings))
            yield served.lists

    write_lists(batches(), to, table, verbatim=verbatim)
    return list(warnings)


def _require_no_source(dataset: Dataset, to: str) -> None:
    """Lists must not overwrite the files that the dataset is read from."""
    own = []
    with suppress(NextstopError):  # a model serves even if its files are gone
        own = [path.resolve() for path in (*dataset.event_files, *dataset.content_files.values())]
    if (to in dataset.settings.files and is_bucket(to)) or Path(to).expanduser().resolve() in own:
        raise NextstopError(f"{dataset.name} is read from {to}, so lists cannot replace it.")


def similar(
    workspace: Workspace,
    dataset: str,
    item: str | int,
    *,
    experiment: str | None = None,
    k: int = 10,
    device: str = "auto",
) -> Served:
    """Find the k items that a trained model considers most similar to one item.

    Args:
        dataset: The dataset's name.
        item: The item's id, as in the dataset's files.
        experiment: The experiment whose model is used. By default it is the dataset's champion.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where it is available.

    Returns:
        The items, best first, as described in `Recommender.similar`.
    """
    return _with_weights(workspace, dataset, experiment, device, events=False).similar(item, k=k)


def load_recommender(
    workspace: Workspace, dataset: str, experiment: str | None = None, *, device: str = "auto"
) -> Recommender:
    """Load a dataset's trained model once, to answer many calls.

    The `Recommender` keeps this model even if the champion changes later. Each of its calls does
    read the latest live events, which are those that were sent to the server.

    Args:
        dataset: The dataset's name.
        experiment: The experiment whose model is loaded. By default it is the dataset's champion.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where it is available.

    Raises:
        NextstopError: If there is no such trained model, or it was stored without its weights.
    """
    return _with_weights(workspace, dataset, experiment, device, events=True)


def export(
    workspace: Workspace, dataset: str, experiment: str, folder: str | Path, *, events: bool = True
) -> list[str]:
    """Export an experiment's trained model as a self-contained folder, for `Recommender.load`.

    If the experiment is stale, its last good model is exported, with a warning.

    Args:
        dataset: The dataset's name.
        folder: Where to write it. The folder must be new or empty.
        events: Whether to include the users' events. Without them, every call of
            `Recommender.recommend` must supply a `history`.

    Returns:
        The warnings, if any.
    """
    model = _with_weights(workspace, dataset, experiment, "auto", events=events)
    model.save(folder)
    return list(model.warnings)


def require_champion(workspace: Workspace, dataset: str) -> Champion:
    if (found := champion(workspace, dataset)) is None:
        raise NextstopError(
            f"{dataset} has no champion yet. `nextstop run {dataset}` chooses one, and "
            f"`nextstop promote {dataset} EXPERIMENT` takes a model that is already trained."
        )
    return found


def on_dataset(
    dataset: Dataset, trained: Result, device: str, warnings: list[str], *, events: bool = True
) -> Recommender:
    """A model with its dataset's present settings, columns of items and, if wanted, events."""
    columns, unread = item_columns(dataset)
    raw = _stored(dataset, RAW_EVENTS) if events else None
    log = _log_once_there(dataset)
    return Recommender(trained, dataset.settings, raw, device, columns, log, warnings + unread)


def _log_once_there(dataset: Dataset) -> Callable[[], EventLog | None]:
    """Reading creates no log, so it needs no right to write."""
    root, opened = dataset.workspace.root, list[EventLog]()

    def log() -> EventLog | None:
        if not opened and has_log(root, dataset.name):
            opened.append(open_log(root, dataset.name, dataset.settings))
            finalize(dataset, opened[0].close)
        return opened[0] if opened else None

    return log


def _with_weights(
    workspace: Workspace, dataset: str, experiment: str | None, device: str, *, events: bool
) -> Recommender:
    loaded = workspace.dataset(dataset)
    key, trained, warnings = _chosen(loaded, experiment)
    if not trained.facts["has_weights"]:
        raise NextstopError(f"{experiment} came from a pack without its weights. {_retrain(key)}")
    return on_dataset(loaded, trained, device, warnings, events=events)


def _chosen(dataset: Dataset, experiment: str | None) -> tuple[Key, Result, list[str]]:
    if experiment is not None:
        return _last_good(dataset, experiment)
    chosen = require_champion(dataset.workspace, dataset.name)
    key = Key(dataset.name, TRAINED_MODEL.name, chosen.experiment, chosen.seed)
    return key, read_export(chosen.folder), []


def _with_item_columns(
    dataset: Dataset, lists: pl.DataFrame, id_map: IdMap, warnings: list[str]
) -> Served:
    columns, unread = item_columns(dataset)
    items = Items(id_map, columns).table
    first = ["user_id", "rank", "item_id", "score", "fallback"]
    keys = [name for name in ITEM if name in items]
    lists = lists.join(items, on=keys, maintain_order="left")
    own = (lists[name] for name in items.columns[1:])
    return Served(pl.DataFrame([*lists.select(first), *own]), warnings + unread)


def _last_good(dataset: Dataset, experiment: str) -> tuple[Key, Result, list[str]]:
    """Choose the lowest fresh seed's model, or else the lowest stored one, with a warning."""
    store, known = dataset.workspace.store, attempted(dataset)
    keys = [Key(dataset.name, TRAINED_MODEL.name, *each) for each in known if each[0] == experiment]
    for key in keys:
        if result := _up_to_date(dataset, key):
            return key, _intact(key, result), []
    warning = (
        f"{experiment} on {dataset.name} is stale: its data or settings have changed, or an "
        "earlier version of nextstop trained it. These lists are from the last good model; "
        f"`nextstop run {dataset.name} -e {experiment}` renews it."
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
    dataset: Dataset, key: Key, users: Ids | None, k: int, *, plain: bool
) -> pl.DataFrame:
    """Serve the stored lists, which are all that a model without its weights can give."""
    require_length(k)
    stored = _stored(dataset, RECOMMENDATIONS, key)
    lists = stored.table("recommendations").filter(pl.col("rank") <= k)
    ids = lists["user_id"] if users is None else pl.Series(listed(users), dtype=pl.String)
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
