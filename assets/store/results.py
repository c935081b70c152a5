"""The store, which keeps each stage's results in folders named by their fingerprints.

    DATASET/ASSET/FINGERPRINT/      one result: its files and manifest.json; only `forget` edits it
    DATASET/ASSET/current/*.json    for each experiment and seed, the fingerprint of its result
    DATASET/ASSET/failed/*.json     the error of the last attempt, until an attempt succeeds
    DATASET/ASSET/work/             drafts, checkpoints and locks

A result is written in `work`, checked, and renamed into place. Experiments with equal
fingerprints point to one result. One that is superseded stays for its readers, until `sweep`.

Any of these files may be found damaged. What cannot be read raises `DamagedError`, and counts as
missing when the next run is planned.
"""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from time import time
from typing import Any, NamedTuple, Self

import polars as pl
from filelock import FileLock, Timeout

from ...models.core import DamagedError, damaged, read_manifest, write_manifest
from ..sources import file_digest, scan
from .amendments import is_intact

Facts = dict[str, Any]

_MANIFEST = "manifest.json"
_REJECTED = "rejected.json"
_REDO = "redo.json"
_FINGERPRINT = "[0-9a-f]" * 20


@dataclass(frozen=True)
class Key:
    """Identifies one result. The assets of a whole dataset have no experiment or seed."""

    dataset: str
    asset: str
    experiment: str | None = None
    seed: int | None = None

    def __str__(self) -> str:
        which = f", {self.experiment}, seed {self.seed}" if self.experiment else ""
        return f"{self.asset} of {self.dataset}{which}"


@dataclass(frozen=True)
class Result:
    """A folder of tables, with the `facts` that its stage recorded and each file's digest.

    Attributes:
        made_from: Maps each upstream stage with weights to the digest of the `weights` that this
            result was built on. It is None in results that 0.1.0 stored.
    """

    folder: Path
    facts: Facts
    digests: dict[str, str]
    made_from: dict[str, str] | None = None

    @classmethod
    def read(cls, folder: Path) -> Self:
        manifest = read_manifest(folder / _MANIFEST, "facts", "digests")
        return cls(folder, manifest["facts"], manifest["digests"], manifest.get("made_from"))

    @classmethod
    def seal(cls, folder: Path, facts: Facts, made_from: dict[str, str] | None = None) -> Self:
        """Write the manifest of a finished draft."""
        files = sorted(p for p in folder.rglob("*") if p.is_file() and p != folder / _MANIFEST)
        digests = {path.relative_to(folder).as_posix(): file_digest(path) for path in files}
        content = {"facts": facts, "digests": digests, "made_from": made_from or {}}
        write_manifest(folder / _MANIFEST, content)
        return cls(folder, facts, digests, made_from or {})

    @property
    def weights(self) -> str | None:
        """A digest of the result's tensors, if any. On a GPU, training again may change it."""
        digests = [digest for name, digest in self.digests.items() if name.endswith(".safetensors")]
        return hashlib.sha256(" ".join(digests).encode()).hexdigest()[:20] if digests else None

    @property
    def fingerprint(self) -> str:
        return self.folder.name

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    def has(self, table: str) -> bool:
        return self.path(table).name in self.digests

    def table(self, name: str) -> pl.DataFrame:
        """Read a table. The very bytes that are parsed are checked first, so damage raises."""
        path = self.path(name)
        with suppress(FileNotFoundError):
            found = hashlib.sha256(data := path.read_bytes()).hexdigest()
            if is_intact(path, self.digests[path.name], found):
                return pl.read_parquet(data)
        raise _needs_rebuilding(path)

    def scan(self, name: str) -> pl.LazyFrame:
        """A table that may not fit in memory. It is read later: see `reading`."""
        self.verify(path := self.path(name))
        return scan(path)

    @contextmanager
    def reading(self, name: str) -> Iterator[pl.LazyFrame]:
        """The `scan` of a table, whose file is verified before and after the block."""
        with self.verified(path := self.path(name)):
            yield scan(path)

    def damaged_files(self, *paths: Path) -> list[Path]:
        """Which of `paths`, by default all the result's files, are missing or have changed."""
        wanted = {self.folder / name: digest for name, digest in self.digests.items()}
        return [p for p in paths or wanted if not is_intact(p, wanted.get(p), _digest_if_there(p))]

    def verify(self, *paths: Path) -> None:
        """Raise a `DamagedError` if there are any `damaged_files`."""
        if found := self.damaged_files(*paths):
            raise _needs_rebuilding(found[0])

    @contextmanager
    def verified(self, *paths: Path) -> Iterator[None]:
        """Verify the files before and after a block that reads them by their paths."""
        self.verify(*paths)
        try:
            yield
        finally:
            self.verify(*paths)

    def is_reusable(self) -> bool:
        """Whether a run may use this result instead of building it again."""
        return not (self.rejected or self.to_be_redone or self.damaged_files())

    def redo(self) -> None:
        """Have the next run build this result again. Until then it is read as before."""
        write_manifest(self.folder / _REDO, {})

    @property
    def to_be_redone(self) -> bool:
        return (self.folder / _REDO).exists()

    def reject(self, reason: str) -> None:
        """Mark this result as having failed a check. Nothing reads it until it is rebuilt."""
        write_manifest(self.folder / _REJECTED, {"reason": reason})

    def accept(self) -> None:
        (self.folder / _REJECTED).unlink(missing_ok=True)

    @property
    def rejected(self) -> bool:
        return (self.folder / _REJECTED).exists()


class Failure(NamedTuple):
    fingerprint: str
    message: str


@dataclass(frozen=True)
class Store:
    root: Path

    def find(self, key: Key, fingerprint: str) -> Result | None:
        """The result with this fingerprint, whichever experiment it was made for."""
        folder = self._folder(key) / fingerprint
        if not folder.exists() and self.pointer(key) != fingerprint:
            return None
        try:
            return Result.read(folder)
        except DamagedError as error:
            raise _needs_rebuilding(folder / _MANIFEST) from error

    def results(self, dataset: str, asset: str) -> Iterator[Result]:
        """Every stored result of an asset whose manifest can be read."""
        for folder in sorted(self._folder(Key(dataset, asset)).glob(_FINGERPRINT)):
            with suppress(DamagedError):
                yield Result.read(folder)

    def pointer(self, key: Key) -> str | None:
        """The `current` result's fingerprint. None if there is none, or its note is damaged."""
        note = self._read_note(key, "current")
        return str(note["fingerprint"]) if note else None

    def current(self, key: Key) -> Result | None:
        """The last result that passed its checks when it was stored. It may be stale."""
        if fingerprint := self.pointer(key):
            return self.find(key, fingerprint)
        note, stored = self._note(key, "current"), self._folder(key).glob(_FINGERPRINT)
        if note.exists() or (key.experiment is None and any(stored)):
            with self.lock(key, "commit"):  # another process may be about to write the note
                if not self.pointer(key):
                    raise _needs_rebuilding(note)
            return self.current(key)
        return None

    def failure(self, key: Key) -> Failure | None:
        note = self._read_note(key, "failed")
        return Failure(note["fingerprint"], note.get("message", "")) if note else None

    def keys(self, dataset: str, asset: str) -> list[Key]:
        """The key of every experiment and seed for which this asset has a result or a failure."""
        folder, keys = self._folder(Key(dataset, asset)), set()
        for note in (*folder.glob("current/*.json"), *folder.glob("failed/*.json")):
            experiment, _, seed = note.stem.rpartition(".seed-")
            if note.stem == "dataset":
                keys.add(Key(dataset, asset))
            elif experiment and not experiment.startswith(".") and seed.isdecimal():
                keys.add(Key(dataset, asset, experiment, int(seed)))
        return sorted(keys, key=lambda key: (key.experiment, key.seed))

    def work(self, key: Key, fingerprint: str) -> Path:
        """A folder for unfinished work, which outlives a killed run."""
        return self._folder(key) / "work" / fingerprint

    def lock(self, key: Key, name: str) -> FileLock:
        return FileLock(self._folder(key) / "work" / f"{name}.lock")

    def commit(self, key: Key, fingerprint: str, result: Result) -> Result:
        """Make `result`, a draft or a stored one, the current one."""
        folder = self._folder(key)
        with self.lock(key, "commit"):
            if result.folder != folder / fingerprint:
                shutil.rmtree(folder / fingerprint, ignore_errors=True)
                result.folder.rename(folder / fingerprint)
                shutil.rmtree(self.work(key, fingerprint))
            if (superseded := self.pointer(key)) != fingerprint:
                if superseded:
                    with suppress(OSError):
                        os.utime(folder / superseded)  # `sweep` counts its age from now
                note = {"key": asdict(key), "fingerprint": fingerprint}
                write_manifest(self._note(key, "current"), note)
            self._note(key, "failed").unlink(missing_ok=True)
        return replace(result, folder=folder / fingerprint)

    def fail(self, key: Key, failure: Failure) -> None:
        with suppress(OSError):  # a full disk must not hide the failure itself
            write_manifest(self._note(key, "failed"), {"key": asdict(key), **failure._asdict()})

    def sweep(self, dataset: str, asset: str, keep: Collection[str], age: float) -> list[int]:
        """Delete the results and unfinished work that nothing points to, and that nobody holds.

        Args:
            keep: Further fingerprints to leave alone.
            age: The seconds for which a folder must have been out of use.

        Returns:
            The bytes of each folder that was deleted.
        """
        key, sizes = Key(dataset, asset), []
        root = self._folder(key)
        used = {*keep, *self._pointers(key)}
        for folder in [*root.glob(_FINGERPRINT), *root.glob(f"work/{_FINGERPRINT}")]:
            if folder.name in used:
                continue
            with suppress(Timeout, FileNotFoundError), self.lock(key, folder.name).acquire(0):
                is_old = time() - folder.stat().st_mtime >= age
                if is_old and folder.name not in self._pointers(key):
                    sizes.append(sum(p.stat().st_size for p in folder.rglob("*") if p.is_file()))
                    shutil.rmtree(folder)
        return sizes

    def _pointers(self, key: Key) -> set[str | None]:
        return {self.pointer(each) for each in self.keys(key.dataset, key.asset)}

    def _read_note(self, key: Key, kind: str) -> Facts | None:
        try:
            return read_manifest(self._note(key, kind), "fingerprint")
        except DamagedError:
            return None

    def _folder(self, key: Key) -> Path:
        return self.root / key.dataset / key.asset

    def _note(self, key: Key, kind: str) -> Path:
        name = f"{key.experiment}.seed-{key.seed}" if key.experiment else "dataset"
        return self._folder(key) / kind / f"{name}.json"


def _digest_if_there(path: Path) -> str | None:
    try:
        return file_digest(path)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def _needs_rebuilding(path: Path) -> DamagedError:
    return DamagedError(f"{damaged(path)} `nextstop run` rebuilds it.")
