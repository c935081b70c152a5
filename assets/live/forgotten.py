"""The people who have been forgotten, known only by digests of their ids."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import polars as pl

from ...models.core import read_manifest, write_manifest

FORGOTTEN = "forgotten.json"
# How the id begins that replaces a forgotten user's among a model's users. Real ids are trimmed.
FORGOTTEN_ID = " forgotten "


def user_digest(user_id: str) -> str:
    """It cannot be turned back into the id, although a guess of the id can be tried against it."""
    return hashlib.blake2b(user_id.encode(), digest_size=16, person=b"nextstop user").hexdigest()


@dataclass(frozen=True)
class Forgotten:
    """A set of users that can be asked `user_id in forgotten`, but cannot list them.

    It is false when empty, and `|` joins two.
    """

    digests: frozenset[str] = frozenset()

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Those whom the workspace has noted in a dataset's `folder` of live events."""
        path = folder / FORGOTTEN
        return cls(frozenset(read_manifest(path, "users")["users"] if path.exists() else ()))

    def write(self, folder: Path) -> None:
        if self:
            write_manifest(folder / FORGOTTEN, {"users": sorted(self.digests)})

    def __contains__(self, user_id: str) -> bool:
        return bool(self.digests) and user_digest(user_id) in self.digests

    def __len__(self) -> int:
        return len(self.digests)

    def __or__(self, other: Self) -> Self:
        return type(self)(self.digests | other.digests)

    def among(self, user_ids: pl.Series) -> list[str]:
        """Those of `user_ids` who are forgotten, each once."""
        return [each for each in user_ids.unique() if each in self] if self else []

    def left_out(self, rows: pl.DataFrame, column: str = "user_id") -> pl.DataFrame:
        """`rows` without those of forgotten users."""
        found = self.among(rows[column])
        return rows.filter(~pl.col(column).is_in(found)) if found else rows
