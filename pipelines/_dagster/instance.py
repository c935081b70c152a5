"""Dagster's own state, which is kept in the workspace."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from ...assets import Workspace
from ...models import NextstopError
from ...models._files import replacing
from .._cluster import Cluster


def dagster_home(workspace: Workspace) -> Path:
    return workspace.root / "dagster" / ("cluster" if Cluster.configured() else "")


@contextmanager
def history_errors() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        raise NextstopError(
            f"Dagster cannot write its history: {getattr(error, 'orig', error)}. Is the disk full? "
            "Stored results are unharmed."
        ) from error


@history_errors()
def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    """The one that the command line and the UI share."""
    folder, on_cluster = dagster_home(workspace), Cluster.configured() is not None
    settings = files(__package__).joinpath("cluster.yaml" if on_cluster else "dagster.yaml")
    with FileLock(folder / "setup.lock"):  # two first runs must not both create its tables
        if not (folder / "dagster.yaml").exists():
            with replacing(folder / "dagster.yaml") as draft:
                draft.write_bytes(settings.read_bytes())
        if not (on_cluster or (folder / "history").exists()):
            _create_tables(folder)
        return dg.DagsterInstance.from_config(str(folder))


def _create_tables(folder: Path) -> None:
    """Beside their place, since Dagster cannot go on from half of them."""
    with TemporaryDirectory(dir=folder) as draft:
        shutil.copy(folder / "dagster.yaml", draft)
        with dg.DagsterInstance.from_config(draft) as instance:
            _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
        for name in ("schedules", "history"):
            if Path(draft, name).exists() and not (folder / name).exists():
                Path(draft, name).rename(folder / name)
