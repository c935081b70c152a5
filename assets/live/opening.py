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

_COPIED_AT_ONCE = 5000  # servers that take events wait for each part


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
    return EventLog(open_entries(workspace_root, dataset_name), rules)


def open_entries(root: Path, dataset: str) -> "Entries":
    """Like `open_log`, for a caller that adds no events, and so needs no settings."""
    with ExitStack() as unless_opened:
        entries = unless_opened.enter_context(closing(_entries(root, dataset)))
        entries.create()
        if entries.is_shared:
            _copy_local_log(root, dataset, entries)
        with suppress(DamagedError):  # a new log must keep out whomever the last one did
            forgotten = Forgotten.read(live_folder(root, dataset))
            entries.add([*map(Entry.mark, sorted(forgotten.digests))])
        unless_opened.pop_all()
    return entries


def has_log(root: Path, dataset: str) -> bool:
    """Whether `open_log` would find one. This creates nothing."""
    if _local_path(root, dataset).exists():
        return True
    if not os.environ.get(POSTGRES_VARIABLE):
        return False
    with closing(_entries(root, dataset)) as entries:
        return entries.find_id() is not None


def local_entries(root: Path, dataset: str) -> "Entries | None":
    """The log in the workspace, if there is one, even where Postgres has taken its place."""
    from .entries import Entries

    path = _local_path(root, dataset)
    return Entries.in_sqlite(path, dataset) if path.exists() else None


def _local_path(root: Path, dataset: str) -> Path:
    return live_folder(root, dataset) / "events.db"


def _entries(root: Path, dataset: str) -> "Entries":
    from .entries import Entries  # SQLAlchemy is slow to load, and `recommend` does not need it

    if address := os.environ.get(POSTGRES_VARIABLE):
        return Entries.in_postgres(address, dataset, POSTGRES_VARIABLE)
    live_folder(root, dataset).mkdir(parents=True, exist_ok=True)
    return Entries.in_sqlite(_local_path(root, dataset), dataset)


def _copy_local_log(root: Path, dataset: str, shared: "Entries") -> None:
    """Bring along what a server stored in the workspace before Postgres was set."""
    if (local := local_entries(root, dataset)) is None:
        return
    note, cursor = live_folder(root, dataset) / "copied.json", 0
    with closing(local):
        local.create()
        logs = [local.id, shared.id]
        with suppress(DamagedError):
            if (copied := read_manifest(note, "logs", "cursor"))["logs"] == logs:
                cursor = copied["cursor"]
        rest = local.after(cursor)
    for start in range(0, len(rest), _COPIED_AT_ONCE):
        shared.add(part := rest[start : start + _COPIED_AT_ONCE])
        write_manifest(note, {"logs": logs, "cursor": part[-1].number})


def _stored_behaviours(workspace: Workspace, dataset: str) -> list[str] | None:
    with suppress(DamagedError):
        raw = workspace.store.current(Key(dataset, "raw_events"))
        if raw and raw.has("behaviours"):
            return raw.table("behaviours")["name"].to_list()
    return None
