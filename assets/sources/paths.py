"""Finding the user's data files, and knowing when a file changes."""

import glob
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from pathlib import Path, PurePath, PurePosixPath

from ...models import NextstopError
from ...models.core import sha256
from ..settings import is_address

PARQUET = (".parquet", ".pq")

_TABLES = {".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".geojson", ".xlsx"}


def find_files(patterns: list[str], start: Path) -> list[Path]:
    """The files that paths, folders or globs name, each once. Relative ones begin at `start`."""
    files: list[Path] = []
    for pattern in patterns:
        require_local(pattern)
        if not (found := _matches(str(Path(pattern).expanduser()), start)):
            where = start / Path(pattern).expanduser()
            raise NextstopError(f"No file matches {where}. Check the dataset's `files`.")
        files += found
    return list(dict.fromkeys(files))


def _matches(pattern: str, start: Path) -> list[Path]:
    if (named := start / pattern).is_dir():
        inside = (str(path.relative_to(named)) for path in named.rglob("*") if path.is_file())
        return [named / name for name in data_files(inside)]
    matches = [pattern] if named.is_file() else []
    matches = matches or sorted(glob.glob(pattern, root_dir=start, recursive=True))  # noqa: PTH207
    found = [start / match for match in matches if (start / match).is_file()]
    return [path for path in found if not path.name.startswith("~$")]  # Excel's lock files


def data_files(names: Iterable[str]) -> list[str]:
    """Of the paths inside a folder, those of its Parquet files, or if it has none, of its tables.

    Writers mark their logs and unfinished parts with a leading `_` or `.`, and these are left out.
    Numbers count by their size, so `day=2` comes before `day=10`.
    """
    paths = ((name, PurePosixPath(name.lower())) for name in names)
    endings = {
        name: set(path.suffixes[-2:])
        for name, path in paths
        if not any(part.startswith((".", "_", "~$")) for part in path.parts)
    }
    found = [name for name in endings if endings[name] & set(PARQUET)]
    found = found or [name for name in endings if endings[name] & _TABLES]
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def partition_folders(path: PurePath) -> list[str]:
    """The folders directly above a file that are named as Hive does, such as `day=2024-03-01`."""
    names = (folder.name for folder in path.parents)
    return list(takewhile(re.compile(r"\w+=").match, names))[::-1]


def require_local(name: str) -> None:
    """Refuse an address where a path is needed. It may hold a secret, so it is not quoted."""
    if is_address(name):
        raise NextstopError(
            f"An address that begins with {name.partition(':')[0]}:// cannot be read here. "
            "Download the file, and give its path. Only a dataset's events may be at a "
            "postgresql:// or s3:// address."
        )


def file_digest(path: Path) -> str:
    """The SHA-256 of a file. A process reads it again only once it has been touched."""
    stat = path.stat()
    return _digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=1 << 16)
def _digest(path: Path, *stamp: int) -> str:
    return sha256(path)
