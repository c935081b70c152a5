"""Parses each of a dataset's files into a folder of its own, which a later run can take over."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

import polars as pl

from ...models.core import digest, read_manifest, write_manifest
from ..settings import DatasetSettings
from .batches import scan, write_batches
from .columns import count_named
from .numbers import DEGREES
from .paths import file_digest, partition_folders
from .rows import open_events, read_rows
from .source import Reject, Source
from .suspicions import about_file

_REJECTS = dict.fromkeys(Reject._fields, pl.String()) | {"line": pl.Int64()}
PARSED_FILES = ("events.parquet", "rejects.parquet", "note.json")
_EVENTS_FILE, _REJECTS_FILE, _NOTE_FILE = PARSED_FILES


@dataclass(frozen=True)
class Parsed:
    """One file's events, before anything that depends on the other files has been done to them.

    Attributes:
        rows: How many good rows the file has, counting those of users who are left out.
        rejected: How many bad rows it has.
    """

    folder: Path
    rows: int
    rejected: int
    warnings: list[str]

    @classmethod
    def read(cls, folder: Path) -> Self:
        note = read_manifest(folder / _NOTE_FILE, "rows", "rejected", "warnings")
        return cls(folder, note["rows"], note["rejected"], note["warnings"])

    @property
    def events(self) -> Path:
        return self.folder / _EVENTS_FILE

    @property
    def rejects(self) -> Path:
        return self.folder / _REJECTS_FILE


@dataclass(frozen=True)
class Parser:
    """Writes each file's `Parsed` into `folder`, under a name that depends on all that decides it.

    Attributes:
        whole: False for files that are not the whole dataset, and so may lack positions.
        without_forgotten: Drops the rows of users who must not be stored. Whose a bad row is cannot
            always be told, so with this the rejects do not hold their text.
        take_over: Is given the path that a file is about to be parsed into. It may put an earlier
            run's folder of the same name there, which is then used instead.
    """

    settings: DatasetSettings
    folder: Path
    whole: bool = True
    without_forgotten: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    take_over: Callable[[Path], None] = lambda folder: None

    def parse(self, path: Path, columns: dict[str, str], first_row: int) -> Parsed:
        """Read `columns` of a file. `first_row` counts the good rows of the files before it."""
        folder = self.folder / self._name(path, columns, first_row)
        if not folder.exists():
            self.take_over(folder)
        if not folder.exists():
            folder.mkdir(parents=True)
            self._write(open_events(path, self.settings, columns), columns, first_row, folder)
        return Parsed.read(folder)

    def _name(self, path: Path, columns: dict[str, str], first_row: int) -> str:
        file = [file_digest(path), path.name, partition_folders(path)]
        reading = [version("nextstop"), self.settings.changes() | {"files": None}, columns]
        turn = first_row if self.settings.row_order else None
        return digest([file, reading, turn])

    def _write(self, source: Source, columns: dict[str, str], first_row: int, folder: Path) -> None:
        roles = columns if self.whole else _less_absent_positions(source, columns)
        bad, rows, lenient = list[Reject](), 0, self.settings.bad_rows == "reject"

        def batches() -> Iterator[pl.DataFrame]:
            nonlocal rows
            for batch in read_rows(source, self.settings, roles, bad if lenient else None):
                if self.settings.row_order:
                    turn = pl.int_range(pl.len()) + first_row + rows
                    batch = batch.with_columns(order=turn.cast(pl.Float64))
                rows += len(batch)
                yield self.without_forgotten(batch) if self.without_forgotten else batch

        write_batches(folder / _EVENTS_FILE, batches())
        rejects = pl.DataFrame(sorted(bad, key=lambda each: each.line), _REJECTS, orient="row")
        if self.without_forgotten:
            rejects = rejects.with_columns(value=pl.lit(None, pl.String))
        rejects.write_parquet(folder / _REJECTS_FILE)
        warnings = about_file(source, scan(folder / _EVENTS_FILE))
        note = {"rows": rows, "rejected": rejects["line"].n_unique(), "warnings": warnings}
        write_manifest(folder / _NOTE_FILE, note)


def _less_absent_positions(source: Source, columns: dict[str, str]) -> dict[str, str]:
    position = {role: name for role, name in columns.items() if role in DEGREES}
    absent = count_named(source.header, position.values()) < len(position)
    return {role: name for role, name in columns.items() if not (absent and role in position)}
