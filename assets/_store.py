"""Stored results.

    DATASET/ASSET/FINGERPRINT/      one result: its files and manifest.json; it never changes
    DATASET/ASSET/current/*.json    for each experiment and seed, the fingerprint of its result
    DATASET/ASSET/failed/*.json     why the last try failed, until one succeeds
    DATASET/ASSET/work/             drafts, checkpoints and locks

A result is written in `work`, checked, and renamed into place. Experiments with equal
fingerprints point to one result.
"""

import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import polars as pl
from filelock import FileLock

from ..models import NextstopError
from ..models._files import read_manifest, sha256, write_manifest

Facts = dict[str, Any]

_MANIFEST = "manifest.json"
_REJECTED = "rejected.json"


@dataclass(frozen=True)
class Key:
    """The place of one result. Assets of a whole dataset have no experiment or seed."""

    dataset: str
    asset: str
    experiment: str | None = None
    seed: int | None = None

    def __str__(self) -> str:
        which = f", {self.experiment}, seed {self.seed}" if self.experiment else ""
        return f"{self.asset} of {self.dataset}{which}"


@dataclass(frozen=True)
class Result:
    """A folder of tables, with the `facts` that its stage recorded and each file's digest."""

    folder: Path
    facts: Facts
    digests: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls(folder, **read_manifest(folder / _MANIFEST, "facts", "digests"))

    @classmethod
    def seal(cls, folder: Path, facts: Facts) -> Self:
        """Write the manifest of a finished draft."""
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        digests = {path.relative_to(folder).as_posix(): sha256(path) for path in files}
        write_manifest(folder / _MANIFEST, {"facts": facts, "digests": digests})
        return cls(folder, facts, digests)

    @property
    def fingerprint(self) -> str:
        return self.folder.name

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    def has(self, table: str) -> bool:
        return self.path(table).name in self.digests

    def table(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.path(name), glob=False)

    def damaged_files(self) -> list[Path]:
        """Those that are missing, or no longer what was written."""
        files = {self.folder / name: digest for name, digest in self.digests.items()}
        return [path for path in files if not path.is_file() or sha256(path) != files[path]]

    def is_sound(self) -> bool:
        """Whether it may be read. If its files are no longer what was written, it is rejected."""
        if not self.rejected and (damaged := self.damaged_files()):
            self.reject(f"{damaged[0]} is missing or has changed.")
        return not self.rejected

    def reject(self, reason: str) -> None:
        """Mark it as having failed a check. Nothing reads it until it has been rebuilt."""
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
        if not (folder / _MANIFEST).exists():
            return None
        try:
            return Result.read(folder)
        except NextstopError as error:
            raise NextstopError(f"{error} To rebuild it, delete {folder}.") from error

    def results(self, dataset: str, asset: str) -> list[Result]:
        """Every stored result of an asset."""
        key = Key(dataset, asset)
        manifests = sorted(self._folder(key).glob(f"*/{_MANIFEST}"))
        return [result for path in manifests if (result := self.find(key, path.parent.name))]

    def current(self, key: Key) -> Result | None:
        """The last result that passed its checks when it was stored. It may be stale."""
        pointer = self._note(key, "current")
        return self.find(key, read_manifest(pointer)["fingerprint"]) if pointer.exists() else None

    def failure(self, key: Key) -> Failure | None:
        if not (note := self._note(key, "failed")).exists():
            return None
        content = read_manifest(note)
        return Failure(content["fingerprint"], content["message"])

    def keys(self, dataset: str, asset: str) -> list[Key]:
        """Every place of this asset that has a result or a failure."""
        folder = self._folder(Key(dataset, asset))
        notes = (note for kind in ("current", "failed") for note in (folder / kind).glob("*.json"))
        keys = {Key(**read_manifest(note)["key"] | {"dataset": dataset}) for note in notes}
        return sorted(keys, key=lambda key: (key.experiment, key.seed))

    def work(self, key: Key, fingerprint: str) -> Path:
        """A folder for unfinished work, which outlives a killed run."""
        return self._folder(key) / "work" / fingerprint

    def lock(self, key: Key, name: str) -> FileLock:
        return FileLock(self._folder(key) / "work" / f"{name}.lock")

    def commit(self, key: Key, fingerprint: str, result: Result) -> Result:
        """Make `result`, a draft or a stored one, the current one. Drop what nothing points to."""
        folder = self._folder(key)
        with self.lock(key, "commit"):
            if result.folder != folder / fingerprint:
                shutil.rmtree(folder / fingerprint, ignore_errors=True)
                result.folder.rename(folder / fingerprint)
                shutil.rmtree(self.work(key, fingerprint))
            previous = self._note(key, "current")
            replaced = read_manifest(previous)["fingerprint"] if previous.exists() else None
            write_manifest(previous, {"key": asdict(key), "fingerprint": fingerprint})
            self._note(key, "failed").unlink(missing_ok=True)
            if replaced not in (None, fingerprint):
                self._drop_if_unused(folder, str(replaced))
        return Result(folder / fingerprint, result.facts, result.digests)

    def fail(self, key: Key, failure: Failure) -> None:
        with suppress(OSError):  # a full disk must not hide the failure itself
            write_manifest(self._note(key, "failed"), {"key": asdict(key), **failure._asdict()})

    def _drop_if_unused(self, folder: Path, fingerprint: str) -> None:
        pointers = (folder / "current").glob("*.json")
        if all(read_manifest(pointer)["fingerprint"] != fingerprint for pointer in pointers):
            shutil.rmtree(folder / fingerprint, ignore_errors=True)

    def _folder(self, key: Key) -> Path:
        return self.root / key.dataset / key.asset

    def _note(self, key: Key, kind: str) -> Path:
        name = f"{key.experiment}.seed-{key.seed}" if key.experiment else "dataset"
        return self._folder(key) / kind / f"{name}.json"
