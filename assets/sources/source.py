"""The base class of the readers, each of which gives a file's header and its cells as text."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from ...models import NextstopError
from .file import File

MAX_ROWS = 50_000_000
SAMPLE_ROWS = 100
# Of a line or a cell, guessing looks at no more than this many characters.
SAMPLE_LENGTH = 100_000


class Reject(NamedTuple):
    """A bad value, or a bad line if `column` is None. In Parquet, `line` is the row's number."""

    file: str
    line: int
    column: str | None
    value: str | None
    problem: str


@dataclass(frozen=True)
class Source(ABC):
    """A file whose columns have been found. `sample` holds its first rows, for guessing."""

    file: File
    header: list[str]
    sample: list[list[str]]
    warnings: list[str] = field(default_factory=list, kw_only=True)  # filled in by `cells`

    unit = "line"

    def describe(self) -> str:
        return f"Its columns are {self._names()}."

    def examples(self, name: str) -> list[str]:
        """The filled cells of a column in the `sample`."""
        number = [each.strip() for each in self.header].index(name.strip())
        return [cell for row in self.sample for cell in map(str.strip, row[number:][:1]) if cell]

    def cells(
        self, columns: dict[str, int], earlier: int = 0, rejects: list[Reject] | None = None
    ) -> pl.DataFrame:
        """Read columns by their index, as trimmed text or null. Empty rows are left out.

        Args:
            earlier: How many rows the dataset's other files had. They count towards `MAX_ROWS`.
            rejects: Collects the lines that cannot be parsed. If it is None, such a line raises.
        """
        frame = self._read(set(columns.values()), earlier, rejects)
        return frame.select(**{role: pl.col(str(number)) for role, number in columns.items()})

    def locate(self, rows: Collection[int]) -> dict[int, int]:
        """Map rows of `cells` to line numbers. This may read the file again, so it is slow."""
        wanted, lines = set(rows), zip(range(max(rows) + 1), self._lines(), strict=False)
        return {row: line for row, line in lines if row in wanted}

    def where(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.locate([row]).get(row)}"

    @abstractmethod
    def _read(self, numbers: set[int], earlier: int, rejects: list[Reject] | None) -> pl.DataFrame:
        """Read at least the columns at the indices `numbers`, each named by its index."""

    @abstractmethod
    def _lines(self) -> Iterator[int]:
        """The line number of each row, counted from 1."""

    def _names(self) -> str:
        return ", ".join(repr(name[:60]) for name in self.header[:40])

    def _require_room(self, rows: int) -> None:
        if rows > MAX_ROWS:
            raise NextstopError(
                f"{self.file} takes the dataset past the limit of {MAX_ROWS:,} rows. Use a shorter "
                "period, or a sample of the users."
            )

    def _refuse_line(
        self, line: int, text: str, problem: str, rejects: list[Reject] | None
    ) -> None:
        if rejects is None:
            raise NextstopError(
                f"{self.file}, line {line}: {text[:120]!r} {problem}. Mend or remove the line, or "
                'set bad_rows = "reject".'
            )
        rejects.append(Reject(self.file.path.name, line, None, text[:1000], problem))


def trimmed(text: pl.Expr) -> pl.Expr:
    return pl.when((inner := text.str.strip_chars()) != "").then(inner)
