"""Fixes which live events the pipeline sees, so that new ones make nothing stale until a run asks.

    live/DATASET/sealed.json      the log, the cursor up to which it is sealed, and a digest of that
    live/DATASET/forgotten.json   the digests of forgotten users
    live/DATASET/runs/            a lock for each run in flight, during which those do not change

The two files are inputs of `raw_events`, like the dataset's own. Neither exists until it has
something to say, so a dataset without live events has the fingerprint of its files alone.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from time import sleep
from typing import Self
from uuid import uuid4

from filelock import FileLock, Timeout

from ...models import NextstopError
from ...models.core import DamagedError, read_manifest, write_manifest
from ..sources import file_digest
from ..store import Dataset, Facts
from .event import LiveEvent
from .forgotten import FORGOTTEN, Forgotten
from .log import Changes, Entry, LogError
from .opening import POSTGRES_VARIABLE, has_log, live_folder, open_entries

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Seal:
    """The seal of the dataset `name`, in the workspace at `root`."""

    root: Path
    name: str

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        return cls(dataset.workspace.root, dataset.name)

    def inputs(self) -> dict[str, str]:
        """What it adds to the fingerprint of `raw_events`. The log itself is not opened."""
        paths = (self._path, self._path.with_name(FORGOTTEN))
        return {path.stem: file_digest(path) for path in paths if path.exists()}

    def forgotten(self) -> Forgotten:
        """Those whom every stage must leave out."""
        return Forgotten.read(self._path.parent)

    def events(self) -> tuple[list[LiveEvent], Facts]:
        """The sealed events, and the facts by which `EventLog.cursor_of` knows them."""
        if (note := self._note()) is None:
            return [], {}
        self.require_reachable()
        with closing(open_entries(self.root, self.name)) as log:
            entries = [each for each in log.after(0) if each.number <= note["cursor"]]
        if (log.id, _digest(entries)) != (note["log"], note["digest"]):
            raise NextstopError(
                f"The live events of {self.name} are no longer those that were sealed. "
                f"`nextstop run {self.name}` seals them again."
            )
        return Changes.of(entries, 0).events, {"live_log": log.id, "live_cursor": note["cursor"]}

    def is_behind(self) -> bool:
        """Whether `renew` would change anything."""
        try:
            return self._present() != (self._note(), self.forgotten())
        except DamagedError:
            return True

    def renew(self) -> list[str]:
        """Take in the events so far, unless a run is in flight. Returns any warnings."""
        if not self.is_behind():
            return []
        return self.unless_in_use(self.write, "live events")

    def unless_in_use(self, change: Callable[[], list[str]], what: str) -> list[str]:
        """Make a `change` of `what` runs read, unless one is in flight. Returns any warnings."""
        with self._gate():
            if not self._has_runs():
                return change()
        return [
            f"Another run of {self.name} is in flight, so this one uses the same {what}. "
            "The next run takes those that have come since."
        ]

    def write(self) -> list[str]:
        """Like `renew`, for a caller that is `without_runs`."""
        old = None
        with suppress(DamagedError):
            old = self._note()
        note, forgotten = self._present()
        forgotten.write(self._path.parent)
        if note:
            write_manifest(self._path, note)
        else:
            self._path.unlink(missing_ok=True)
        # Postgres takes over SQLite's events. Any other change of the log has lost them.
        if old and not (note and (note["log"] == old["log"] or note["shared"] > old["shared"])):
            return [
                f"The live events that {self.name} had are gone from its log, and are not used."
            ]
        return []

    def require_reachable(self) -> None:
        """Without the variable, an empty log in the workspace would be taken for the real one."""
        with suppress(DamagedError):
            if (note := self._note()) and note["shared"] and not os.environ.get(POSTGRES_VARIABLE):
                raise LogError(
                    f"The live events of {self.name} are in Postgres. Set {POSTGRES_VARIABLE}, or "
                    f"delete {self._path} to do without them."
                )

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep the seal as it is during a run. Any number of runs may hold it together."""
        own = self._path.parent / "runs" / f"{uuid4().hex}.lock"
        with ExitStack() as stack:
            with self._gate():
                stack.callback(own.unlink, missing_ok=True)
                stack.enter_context(FileLock(own))
            yield

    @contextmanager
    def without_runs(self, on_wait: Callable[[], None]) -> Iterator[None]:
        """Wait until no run of the dataset is in flight, and keep new ones waiting."""
        for tries in count():
            with self._gate():  # not while waiting, since each step of a run passes it
                if not self._has_runs():
                    yield
                    return
            if not tries:
                on_wait()
            sleep(_POLL_SECONDS)

    @property
    def _path(self) -> Path:
        return live_folder(self.root, self.name) / "sealed.json"

    def _note(self) -> Facts | None:
        keys = ("log", "shared", "cursor", "digest")
        return read_manifest(self._path, *keys) if self._path.exists() else None

    def _present(self) -> tuple[Facts | None, Forgotten]:
        """The note that would seal all of the log's events, and all who are forgotten."""
        self.require_reachable()
        known = Forgotten()
        with suppress(DamagedError):  # the log has them too
            known = self.forgotten()
        if not has_log(self.root, self.name):
            return None, known
        with closing(open_entries(self.root, self.name)) as log:
            entries = log.after(0)
        marks = Forgotten(frozenset(each.key for each in entries if each.event is None))
        if len(marks) == len(entries):
            return None, known | marks
        note = {"log": log.id, "shared": log.is_shared, "cursor": entries[-1].number}
        return note | {"digest": _digest(entries)}, known | marks

    def _gate(self) -> FileLock:
        """Held to change the seal, and for a moment by each run that begins."""
        return FileLock(self._path.with_name("seal.lock"))

    def _has_runs(self) -> bool:
        """A run that was killed has left its file behind, but no longer locks it."""
        for path in self._path.parent.glob("runs/*.lock"):
            try:
                with FileLock(path, timeout=0):
                    pass
            except Timeout:
                return True
            path.unlink(missing_ok=True)
        return False


def seal(dataset: Dataset) -> list[str]:
    """What a run does first: see `Seal.renew`."""
    return Seal.of(dataset).renew()


def renew_copy(dataset: Dataset) -> list[str]:
    """What a run does next: it copies the events that are in a database or a bucket."""

    def renew() -> list[str]:
        dataset.copy.renew()
        dataset.copy.tidy()
        return []

    if not dataset.settings.addresses:
        return []
    return Seal.of(dataset).unless_in_use(renew, "copied events")


def _digest(entries: Sequence[Entry]) -> str:
    return hashlib.sha256("\n".join(e.event for e in entries if e.event).encode()).hexdigest()[:20]
