"""Fixes which live events the pipeline sees, so that new ones make nothing stale until a run asks.

    live/DATASET/sealed.json      the log, the cursor up to which it is sealed, and a digest of that
    live/DATASET/forgotten.json   the digests of forgotten users
    live/DATASET/runs.lock        held by the runs in flight, during which those do not change

The two files are inputs of `raw_events`, like the dataset's own. Neither exists until it has
something to say, so a dataset without live events has the fingerprint of its files alone.
"""

import fcntl
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ...models import NextstopError
from ...models.core import DamagedError, read_manifest, write_manifest
from ..sources import file_digest
from ..store import Dataset, Facts
from .event import LiveEvent
from .forgotten import FORGOTTEN, Forgotten
from .log import Changes, Entry, LogError
from .opening import POSTGRES_VARIABLE, has_log, live_folder, open_log

_SEALED = "sealed.json"


def sealed_inputs(dataset: Dataset) -> dict[str, str]:
    """What the seal adds to the fingerprint of `raw_events`. The log itself is not opened."""
    paths = (_folder(dataset) / name for name in (_SEALED, FORGOTTEN))
    return {path.stem: file_digest(path) for path in paths if path.exists()}


def forgotten_users(dataset: Dataset) -> Forgotten:
    """Those whom every stage must leave out."""
    return Forgotten.read(_folder(dataset))


def sealed_events(dataset: Dataset) -> tuple[list[LiveEvent], Facts]:
    """The sealed events, and the facts by which `EventLog.cursor_of` knows them."""
    if not (path := _folder(dataset) / _SEALED).exists():
        return [], {}
    note = read_manifest(path, "log", "cursor", "digest")
    require_reachable(dataset)
    with closing(open_log(dataset.workspace.root, dataset.name, dataset.settings)) as log:
        entries = [each for each in log.entries.after(0) if each.number <= note["cursor"]]
    if (log.id, _digest(entries)) != (note["log"], note["digest"]):
        raise NextstopError(
            f"The live events of {dataset.name} are no longer those that were sealed. "
            f"`nextstop run {dataset.name}` seals them again."
        )
    return Changes.of(entries, 0).events, {"live_log": log.id, "live_cursor": note["cursor"]}


def seal(dataset: Dataset) -> list[str]:
    """Let the pipeline see the events so far, unless a run is in flight. Returns any warnings."""
    if not has_unsealed(dataset):
        return []
    try:
        with _locked(dataset.workspace.root, dataset.name, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return write_seal(dataset)
    except BlockingIOError:
        return [
            f"Another run of {dataset.name} is in flight, so this one uses the same live events. "
            "The next run takes those that have come since."
        ]


def has_unsealed(dataset: Dataset) -> bool:
    """Whether `seal` would change anything."""
    try:
        return _present(dataset) != (_read_note(dataset), forgotten_users(dataset))
    except DamagedError:
        return True


def write_seal(dataset: Dataset) -> list[str]:
    """Like `seal`, for a caller that is `without_runs`."""
    path, old = _folder(dataset) / _SEALED, None
    with suppress(DamagedError):
        old = _read_note(dataset)
    note, forgotten = _present(dataset)
    forgotten.write(path.parent)
    if note:
        write_manifest(path, note)
    else:
        path.unlink(missing_ok=True)
    # Postgres takes over SQLite's events. Any other change of the log has lost them.
    if old and not (note and (note["log"] == old["log"] or note["shared"] > old["shared"])):
        return [f"The live events that {dataset.name} had are gone from its log, and are not used."]
    return []


def require_reachable(dataset: Dataset) -> None:
    """Without the variable, an empty log in the workspace would be taken for the real one."""
    with suppress(DamagedError):
        note = _read_note(dataset)
        if note and note["shared"] and not os.environ.get(POSTGRES_VARIABLE):
            raise LogError(
                f"The live events of {dataset.name} are in Postgres. Set {POSTGRES_VARIABLE}, or "
                f"delete {_folder(dataset) / _SEALED} to do without them."
            )


@contextmanager
def holding_seal(root: Path, dataset: str) -> Iterator[None]:
    """Keep the seal as it is during a run. Any number of runs may hold it together."""
    with _locked(root, dataset, fcntl.LOCK_SH):
        yield


@contextmanager
def without_runs(root: Path, dataset: str, on_wait: Callable[[], None]) -> Iterator[None]:
    """Wait until no run of the dataset is in flight, and keep new ones waiting."""
    try:
        with _locked(root, dataset, fcntl.LOCK_EX | fcntl.LOCK_NB):
            pass
    except BlockingIOError:
        on_wait()
    with _locked(root, dataset, fcntl.LOCK_EX):
        yield


def _present(dataset: Dataset) -> tuple[Facts | None, Forgotten]:
    """The note that would seal all of the log's events, and all who are forgotten."""
    require_reachable(dataset)
    known = Forgotten()
    with suppress(DamagedError):  # the log has them too
        known = forgotten_users(dataset)
    if not has_log(dataset.workspace.root, dataset.name):
        return None, known
    with closing(open_log(dataset.workspace.root, dataset.name, dataset.settings)) as log:
        entries = log.entries.after(0)
    marks = Forgotten(frozenset(each.key for each in entries if each.event is None))
    if len(marks) == len(entries):
        return None, known | marks
    note = {"log": log.id, "shared": log.is_shared, "cursor": entries[-1].number}
    return note | {"digest": _digest(entries)}, known | marks


def _digest(entries: Sequence[Entry]) -> str:
    return hashlib.sha256("\n".join(e.event for e in entries if e.event).encode()).hexdigest()[:20]


def _read_note(dataset: Dataset) -> Facts | None:
    path = _folder(dataset) / _SEALED
    return read_manifest(path, "log", "shared", "cursor", "digest") if path.exists() else None


def _folder(dataset: Dataset) -> Path:
    return live_folder(dataset.workspace.root, dataset.name)


@contextmanager
def _locked(root: Path, dataset: str, how: int) -> Iterator[None]:
    (folder := live_folder(root, dataset)).mkdir(parents=True, exist_ok=True)
    with (folder / "runs.lock").open("a+b") as file:
        fcntl.flock(file, how)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # a forked child may keep the file open
