"""Writing files so that a reader, or a crash, never finds half of one."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

from ._errors import NextstopError

FORMAT_VERSION = 1


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name beside `path` to write to. It becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """The same for a folder, which must be new or empty."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise NextstopError(f"{path} is in use. Choose a new or an empty folder.")
    draft = path.resolve().with_name(f".{uuid4().hex}.tmp")
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.replace(path.resolve())
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_manifest(path: Path, content: dict[str, Any]) -> None:
    """Write JSON that carries the format version."""
    with replacing(path) as draft:
        text = json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1)
        draft.write_text(text, encoding="utf-8")


def read_manifest(path: Path, *keys: str) -> dict[str, Any]:
    """Read what `write_manifest` wrote, or just its `keys`. A damaged or newer file is refused."""
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        version = int(content.pop("format_version"))
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise NextstopError(f"{path} is missing or damaged ({error}).") from error
    require_format(path, version)
    if missing := [key for key in keys if key not in content]:
        raise NextstopError(f"{path} is damaged: it lacks {missing[0]!r}.")
    return {key: content[key] for key in keys} or content


def require_format(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise NextstopError(
            f"{path} has format version {version}, and this nextstop reads up to "
            f"{FORMAT_VERSION}. Upgrade nextstop."
        )


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
