"""The workspace's copy of the events that a dataset has in a database or a bucket.

    copies/DATASET/ORIGIN/copy.json   the state that was copied, and the digest of each file
    copies/DATASET/ORIGIN/VERSION/    one file

Stages read only the copy. It changes in one step, when `copy.json` is replaced, so a source that
fails halfway leaves the earlier copy whole.
"""

import hashlib
import json
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from ...models import NextstopError
from ...models.core import DamagedError, read_manifest, write_manifest
from ..settings import DatasetSettings, is_postgres
from ..sources import file_digest
from .buckets import Bucket
from .origin import Origin
from .postgres import Postgres

_MANIFEST = "copy.json"
# Dagster gives a sensor one minute for all datasets.
_PROBE_SECONDS = 10


@dataclass(frozen=True)
class Copy:
    """The copy for the dataset `name`, in the workspace at `root`."""

    root: Path
    name: str
    settings: DatasetSettings

    def files(self, address: str) -> list[Path]:
        """The files that stand in for `address`."""
        folder = self._folder_of(self._origin(address))
        with suppress(DamagedError):
            digests = self._note(folder)["files"]
            if all(_is_intact(folder / name, digests[name]) for name in digests):
                return [folder / name for name in digests]
        raise NextstopError(
            f"The workspace has no whole copy of {address}. `nextstop run {self.name}` makes one."
        )

    def is_whole(self) -> bool:
        try:
            return all(map(self.files, self.settings.addresses))
        except NextstopError:
            return False

    def news(self) -> str | None:
        """A text that tells this change of the sources from others. None if they seem unchanged."""
        patience = min(_PROBE_SECONDS, self.settings.timeout_seconds)
        origins = [self._origin(address, patience) for address in self.settings.addresses]
        states = [origin.state() for origin in origins]
        if not self.is_whole():
            return json.dumps([states, [origin.identity() for origin in origins]])
        copied = [self._note(self._folder_of(origin))["state"] for origin in origins]
        return None if copied == states else json.dumps([states, copied])

    def renew(self) -> None:
        """Copy what the sources hold now."""
        for origin in map(self._origin, self.settings.addresses):
            (folder := self._folder_of(origin)).mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "copy.lock"):
                self._delete_damaged(folder)
                state, paths = origin.copy(folder)
                digests = {str(path.relative_to(folder)): file_digest(path) for path in paths}
                write_manifest(folder / _MANIFEST, {"state": state, "files": digests})
                _delete_folders(folder, besides={Path(name).parts[0] for name in digests})

    def tidy(self) -> None:
        """Delete the copies that earlier settings needed."""
        origins = map(self._origin, self.settings.addresses)
        _delete_folders(self.folder, besides={self._folder_of(each).name for each in origins})

    @property
    def folder(self) -> Path:
        return self.root / "copies" / self.name

    def _origin(self, address: str, patience: int | None = None) -> Origin:
        kind = Postgres if is_postgres(address) else Bucket
        return kind(address, self.settings, patience or self.settings.timeout_seconds)

    def _folder_of(self, origin: Origin) -> Path:
        return self.folder / hashlib.sha256(json.dumps(origin.identity()).encode()).hexdigest()[:20]

    def _note(self, folder: Path) -> dict[str, Any]:
        return read_manifest(folder / _MANIFEST, "state", "files")

    def _delete_damaged(self, folder: Path) -> None:
        """Only files that the manifest vouches for are kept, so the others are copied again."""
        digests = {}
        with suppress(DamagedError):
            digests = self._note(folder)["files"]
        intact = (name for name in digests if _is_intact(folder / name, digests[name]))
        _delete_folders(folder, besides={Path(name).parts[0] for name in intact})


def _is_intact(path: Path, digest: str) -> bool:
    return path.is_file() and file_digest(path) == digest


def _delete_folders(parent: Path, besides: Collection[str]) -> None:
    for folder in parent.glob("*/"):
        if folder.is_dir() and folder.name not in besides:
            shutil.rmtree(folder, ignore_errors=True)
