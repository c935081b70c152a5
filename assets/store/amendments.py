"""The one way in which a stored file may change: to erase a person from it.

The result's manifest stays as it is, because readers hold it in memory. Instead `FILE.amended`
lists every digest that the file has rightly had. It is written before the file is replaced, so the
file passes its check at every moment, and after a crash at any.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...models.core import DamagedError, read_manifest, replacing, sha256, write_manifest


@contextmanager
def amending(path: Path) -> Iterator[Path]:
    """A name to write the file's new content to. A file that was damaged goes on being so."""
    with replacing(path) as draft:
        yield draft
        before, known = sha256(path), _digests(path)
        earlier = known if before in known else [before]
        write_manifest(_note(path), {"digests": [*earlier, sha256(draft)]})


def is_intact(path: Path, stored: str | None, found: str | None) -> bool:
    """Whether a file with the digest `found` is the one that was `stored`, or an amended form."""
    return found is not None and (found == stored or {stored, found} <= set(_digests(path)))


def _digests(path: Path) -> list[str]:
    with suppress(DamagedError):
        return list(read_manifest(_note(path), "digests")["digests"])
    return []


def _note(path: Path) -> Path:
    return path.with_name(f"{path.name}.amended")
