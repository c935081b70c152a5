"""The workspace's folder for Dagster, and a path to it that Dagster can use."""

import hashlib
import os
import re
import stat
from pathlib import Path
from tempfile import gettempdir

from ...assets import Workspace
from ...models import NextstopError
from ...models.core import replacing
from ..cluster import Cluster

_PLAIN = re.compile(r"[\w/ .+-]+")


def dagster_home(workspace: Workspace) -> Path:
    return workspace.root / "dagster" / ("cluster" if Cluster.configured() else "")


def plain_path(folder: Path) -> Path:
    """`folder` if its path is free of special characters, and else a link to it that is.

    Dagster escapes nothing when it puts a path into a glob or a database URL. With `[1]` in the
    path it would miss its settings, and with `?` it would write its history somewhere else.
    """
    if _PLAIN.fullmatch(str(folder)):
        return folder
    link = _private_folder() / hashlib.sha256(bytes(folder)).hexdigest()[:20]
    if link.resolve() != folder.resolve():
        with replacing(link) as draft:
            draft.symlink_to(folder)
    return link


def _private_folder() -> Path:
    """It has a fixed name, so that processes share their links and a kill leaves no new ones."""
    temporary = gettempdir() if _PLAIN.fullmatch(gettempdir()) else "/tmp"
    folder = Path(temporary, f"nextstop-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode) or found.st_mode & 0o022:
        raise NextstopError(
            f"{folder} must be a folder that only you can write to. Remove it, or set TMPDIR."
        )
    return folder
