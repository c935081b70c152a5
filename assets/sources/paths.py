"""Finding the user's data files, and knowing when a file changes."""

import glob
from functools import lru_cache
from pathlib import Path

from ...models import NextstopError
from ...models.core import sha256


def find_files(patterns: list[str], start: Path) -> list[Path]:
    """The files that paths or globs name, in order, each once. Relative ones begin at `start`."""
    files: list[Path] = []
    for pattern in (str(Path(pattern).expanduser()) for pattern in patterns):
        matches = [pattern] if (start / pattern).is_file() else []
        matches = matches or sorted(glob.glob(pattern, root_dir=start, recursive=True))  # noqa: PTH207
        found = [start / match for match in matches if (start / match).is_file()]
        found = [path for path in found if not path.name.startswith("~$")]  # Excel's lock files
        if not found:
            raise NextstopError(f"No file matches {start / pattern}. Check the dataset's `files`.")
        files += found
    return list(dict.fromkeys(files))


def file_digest(path: Path) -> str:
    """The SHA-256 of a file. A process reads it again only once it has been touched."""
    stat = path.stat()
    return _digest(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


@lru_cache(maxsize=1 << 16)
def _digest(path: Path, *stamp: int) -> str:
    return sha256(path)
