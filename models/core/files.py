"""Writing files so that a reader, or a crash, never finds half of one."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from safetensors import SafetensorError

from .errors import DamagedError, NextstopError

FORMAT_VERSION = 1


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name beside `path` to write to. It becomes `path` if the block succeeds.

    The file gets the umask's permissions, even from safetensors, which writes private files.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        draft.touch()
        usual_mode = draft.stat().st_mode
        draft.unlink()
        yield draft
        if not draft.is_symlink() and draft.stat().st_mode != usual_mode:
            draft.chmod(usual_mode)
        draft.replace(path)
    except SafetensorError as error:  # safetensors raises this for a full disk too
        raise OSError(f"{path} cannot be written: {error}") from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` if the block succeeds. `path` must be new or empty."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise NextstopError(f"{path} is in use. Choose a new or an empty folder.")
    draft = path.resolve().with_name(f".{uuid4().hex}.tmp")
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.replace(path.resolve())
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def copy_files(source: Path, target: Path) -> None:
    """Copy a folder's files, but not their modes: the umask decides those of the copies."""
    for path in source.rglob("*"):
        if path.is_file() and "__pycache__" not in path.relative_to(source).parts:
            (copy := target / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)


def write_manifest(path: Path, content: dict[str, Any]) -> None:
    """Write JSON that carries the format version, and a checksum of itself."""
    about = {"format_version": FORMAT_VERSION, "checksum": _checksum(content)}
    with replacing(path) as draft:
        draft.write_text(json.dumps(about | content, indent=1), encoding="utf-8")


def read_manifest(path: Path, *keys: str) -> dict[str, Any]:
    """Read what `write_manifest` wrote. A newer or damaged file, or one without `keys`, raises."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        version, checksum = int(content.pop("format_version")), content.pop("checksum", None)
    except PermissionError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise damaged(path) from error
    require_format(path, version)
    # 0.1.0 wrote no checksum.
    if checksum not in (None, _checksum(content)) or any(key not in content for key in keys):
        raise damaged(path)
    return content


def damaged(path: Path) -> DamagedError:
    return DamagedError(f"{path} is missing or damaged.")


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:20]


def require_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise NextstopError(
            f"{path} has format version {version}, and this nextstop reads up to "
            f"{FORMAT_VERSION}. Upgrade nextstop."
        )


def digest(value: object) -> str:
    """A short name for a value that JSON can hold. Stored results are found by it."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
