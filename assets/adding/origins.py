"""Turns what `add_dataset` is given into files to guess from, be it paths, addresses or a frame."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...models import NextstopError, SettingError
from ...models.core import sha256
from ..remote import Copy, write_sample
from ..settings import DatasetSettings, is_address, is_postgres, is_remote, validate
from ..sources import called, guess_settings, is_frame, require_local, write_frame
from ..store import Workspace

Table = dict[str, Any]

_CONNECTING = ("files", "table", "query", "timeout_seconds")


def absolute(file: str | Path) -> str:
    """The absolute path, with its links unresolved. The address of events stays as it is."""
    if isinstance(file, str) and is_address(file):
        require_local(file)
    return os.path.abspath(Path(file).expanduser())  # noqa: PTH100


@contextmanager
def as_files(workspace: Workspace, name: str, given: Any) -> Iterator[list[str]]:
    """The entries of the setting `files`. A frame is saved, and on success replaces any other."""
    if not is_frame(given):
        files = [given] if isinstance(given, str | Path) else given
        if not isinstance(files, Sequence) or not all(isinstance(f, str | Path) for f in files):
            raise SettingError("`files` should be paths, an address, or one data frame.")
        yield [f if isinstance(f, str) and is_remote(f) else absolute(f) for f in files]
        return
    (folder := workspace.root / "frames").mkdir(exist_ok=True)
    with TemporaryDirectory(dir=folder) as scratch:
        write_frame(given, draft := Path(scratch, "frame.parquet"), "files")
        path = folder / f"{name}-{sha256(draft)[:12]}.parquet"
        is_new = not path.exists()
        draft.replace(path)
    try:
        with called(path, "The frame `files`"):
            yield [str(path.relative_to(workspace.root))]
    except BaseException:
        if is_new:
            path.unlink()
        raise
    for earlier in set(folder.glob(f"{name}-{'[0-9a-f]' * 12}.parquet")) - {path}:
        earlier.unlink()


def guess(workspace: Workspace, name: str, table: Table) -> Table:
    """Complete the settings. A database is guessed from a sample, and a bucket from its copy."""
    known = {key: table[key] for key in _CONNECTING if key in table}
    settings = validate(DatasetSettings, known | {"columns": {"user": "u", "item": "i"}})
    if not settings.addresses:
        return guess_settings(table, workspace.root)
    address = settings.addresses[0]
    with TemporaryDirectory() as folder, called(sample := Path(folder, "rows.csv"), address):
        if is_postgres(address):
            write_sample(address, settings, sample)
            stand_ins = [sample]
        else:
            (copy := Copy(workspace.root, name, settings)).renew()
            stand_ins = [path for each in settings.addresses for path in copy.files(each)]
        local = [file for file in settings.files if not is_remote(file)]
        found = guess_settings(table | {"files": [*map(str, stand_ins), *local]}, workspace.root)
    if found.get("places") in list(map(str, stand_ins)):
        raise NextstopError(
            f"{Path(found['places']).name} seems to be a table of places, which has to be a local "
            "file. Download it, and name only the events by their address."
        )
    return found | {"files": [file for file in settings.files if file != found.get("places")]}
