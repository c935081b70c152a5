"""Finds a dataset's log: in the workspace, or in Postgres where the environment names one."""

import os
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ...models.core import DamagedError, read_manifest, write_manifest
from ..settings import DatasetSettings, require_name
from ..store import Key, Workspace
from .forgotten import Forgotten
from .log import Entry, EventLog
from .rules import Rules

if TYPE_CHECKING:
    from .entries import Entries

POSTGRES_VARIABLE = "NEXTSTOP_POSTGRES"


def live_folder(root: Path, dataset: str) -> Path:
    return root / "live" / require_name("a dataset", dataset)


def open_log(
    workspace_root: Path, dataset_name: str, settings: DatasetSettings | None = None
) -> EventLog:
    """The dataset's log, which is created if need be. Open it again when the settings change.

    Args:
        settings: What events are checked against, for an exported model that is served without its
            dataset. By default they are the dataset's own.
    """
    workspace = Workspace(workspace_root)
    settings = settings or workspace.dataset(dataset_name).settings
    rules = Rules(settings, _stored_behaviours(workspace, dataset_name))
    entries, is_shared = _entries(workspace_root, dataset_name)
    with ExitStack() as unless_opened:
        unless_opened.callback(entries.close)
        log = EventLog(entries, rules, entries.create(), is_shared)
        if is_shared:
            _copy_local_log(workspace_root, dataset_name, log)
        with suppress(DamagedError):  # a new log must keep out whomever the last one did
            forgotten = Forgotten.read(live_folder(workspace_root, dataset_name))
            entries.add([*map(Entry.mark, sorted(forgotten.digests))])
        unless_opened.pop_all()
    return log


def has_log(root: Path, dataset: str) -> bool:
    """Whether `open_log` would find one. This creates nothing."""
    if _local_path(root, dataset).exists():
        return True
    if not os.environ.get(POSTGRES_VARIABLE):
        return False
    with closing(_entries(root, dataset)[0]) as entries:
        return entries.find_id() is not None


def local_entries(root: Path, dataset: str) -> "Entries | None":
    """The log in the workspace, if there is one, even where Postgres has taken its place."""
    from .entries import Entries

    path = _local_path(root, dataset)
    return Entries.in_sqlite(path, dataset) if path.exists() else None


def _local_path(root: Path, dataset: str) -> Path:
    return live_folder(root, dataset) / "events.db"


def _entries(root: Path, dataset: str) -> tuple["Entries", bool]:
    from .entries import Entries  # SQLAlchemy is slow to load, and `recommend` does not need it

    if address := os.environ.get(POSTGRES_VARIABLE):
        return Entries.in_postgres(address, dataset, POSTGRES_VARIABLE), True
    live_folder(root, dataset).mkdir(parents=True, exist_ok=True)
    return Entries.in_sqlite(_local_path(root, dataset), dataset), False


def _copy_local_log(root: Path, dataset: str, shared: EventLog) -> None:
    """Bring along what a server stored in the workspace before Postgres was set."""
    if (local := local_entries(root, dataset)) is None:
        return
    with closing(local):
        note, logs, cursor = (
            live_folder(root, dataset) / "copied.json",
            [local.create(), shared.id],
            0,
        )
        with suppress(DamagedError):
            if (copied := read_manifest(note, "logs", "cursor"))["logs"] == logs:
                cursor = copied["cursor"]
        if rest := local.after(cursor):
            shared.entries.add(rest)
            write_manifest(note, {"logs": logs, "cursor": rest[-1].number})


def _stored_behaviours(workspace: Workspace, dataset: str) -> list[str] | None:
    with suppress(DamagedError):
        raw = workspace.store.current(Key(dataset, "raw_events"))
        if raw and raw.has("behaviours"):
            return raw.table("behaviours")["name"].to_list()
    return None
