"""Dagster's own state, which is kept in the workspace."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from ...assets import Workspace
from ...models import NextstopError
from ..cluster import Cluster
from .damage import damage_of, result_code, set_aside
from .home import dagster_home, plain_path
from .liveness import is_alive
from .settings import SETTINGS, prepare_settings, settings_errors

# The databases of a folder refer to each other, so they are made and set aside together.
_DATABASES = {"history": ("runs.db", "runs/index.db"), "schedules": ("schedules.db",)}
# Events outside any run, such as observations of sources, are logged under this id.
_NO_RUN = ""
_REMEDIES = {
    sqlite3.SQLITE_FULL: "The disk is full: free some space, and run this again.",
    sqlite3.SQLITE_IOERR: "Check that the disk is not full or failing.",
    sqlite3.SQLITE_CANTOPEN: "Check that the disk is not full, and that you may write there.",
    sqlite3.SQLITE_READONLY: "Check that you may write there.",
    sqlite3.SQLITE_BUSY: "Another process holds it: run this again once that has ended.",
}


@contextmanager
def history_errors(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        cause = getattr(error, "orig", error)
        if isinstance(cause, sqlite3.Error):
            place = str(dagster_home(workspace))
            remedy = _REMEDIES.get(result_code(cause), "Run this again, to start a new history.")
        else:
            place, remedy = "its database", "Check the server, and run this again."
        raise NextstopError(
            f"Dagster cannot use its history in {place}: {str(cause).strip()}. {remedy} "
            "Stored results are unharmed."
        ) from error


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    """The one that the command line and the UI share. What is damaged in it is set aside."""
    home = dagster_home(workspace)
    with _setting_up(workspace):
        prepare_settings(home)
        _repair(home)
        _repair_log(home, _NO_RUN)
        instance = dg.DagsterInstance.from_config(str(plain_path(home)))
        # These are loaded on first use, which is too late to blame the settings.
        _ = instance.compute_log_manager, instance.run_coordinator, instance.run_launcher
        instance.get_records_for_run(_NO_RUN, limit=1)  # creates that log while the lock is held
        return instance


def repair_history(workspace: Workspace) -> bool:
    """Replace a history that was damaged after it was opened. Returns whether it was."""
    with _setting_up(workspace):
        prepare_settings(dagster_home(workspace))
        return _repair(dagster_home(workspace))


def repair_run_logs(workspace: Workspace, instance: dg.DagsterInstance) -> None:
    """Each past run has a database for its log. Only the UI reads those, so only it checks them."""
    home = dagster_home(workspace)
    with _setting_up(workspace):
        for run_id in instance.get_run_ids():
            if not is_alive(workspace, run_id):
                _repair_log(home, run_id)


def _repair_log(home: Path, run_id: str) -> None:
    log = home / "history" / "runs" / f"{run_id}.db"
    if log.exists() and (damage := damage_of(log)):
        set_aside(home, sorted(log.parent.glob(f"{log.name}*")), f"{log} {damage}")


@contextmanager
def _setting_up(workspace: Workspace) -> Iterator[None]:
    """Two processes must not both create the tables, or both set them aside."""
    home = dagster_home(workspace)
    with FileLock(home / "setup.lock"), history_errors(workspace), settings_errors(home):
        yield


def _repair(home: Path) -> bool:
    if Cluster.configured():
        return False
    faults = {
        name: f"{path} {damage}"
        for name, databases in _DATABASES.items()
        for path in (home / name / database for database in databases)
        if (damage := damage_of(path))
    }
    if not faults:
        return False
    with _new_tables(home) as draft:
        # Nothing is made here if the settings keep the history elsewhere.
        made = [name for name in faults if (draft / name).exists()]
        for name in made:
            if (home / name).exists():
                set_aside(home, [home / name], faults[name])
            (draft / name).rename(home / name)
    return bool(made)


@contextmanager
def _new_tables(home: Path) -> Iterator[Path]:
    """A folder with an empty history. Dagster cannot go on from half of its tables."""
    draft = home / ".draft"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        shutil.copyfile(home / SETTINGS, draft / SETTINGS)
        with dg.DagsterInstance.from_config(str(plain_path(home) / draft.name)) as instance:
            _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
