"""The base class of the readers, each of which gives a file's header and its cells as text."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from ...models import NextstopError
from .file import File
from .frames import on_all_cores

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
    """A file whose columns have been found.

    Attributes:
        sample: Its first rows, for guessing.
        nested: The dotted names in the `header` that reach inside another column's objects.
    """

    file: File
    header: list[str]
    sample: list[list[str]]
    nested: frozenset[str] = field(default=frozenset(), kw_only=True)
    warnings: list[str] = field(default_factory=list, kw_only=True)  # filled in by `cells`

    unit = "line"

    def describe(self) -> str:
        return f"Its columns are {self._names()}."

    def examples(self, name: str) -> list[str]:
        """The filled cells of a column in the `sample`."""
        number = [each.strip() for each in self.header].index(name.strip())
        return [cell for row in self.sample for cell in map(str.strip, row[number:][:1]) if cell]

    def sampled(self, columns: Mapping[str, str]) -> pl.DataFrame:
        """The `sample` as trimmed text or null, with each of the named `columns` under its key."""
        names = [each.strip() for each in self.header]
        numbers = {role: names.index(name.strip()) for role, name in columns.items()}
        cells = {role: ["".join(row[n:][:1]) for row in self.sample] for role, n in numbers.items()}
        return pl.DataFrame(cells, dict.fromkeys(cells, pl.String)).select(trimmed(pl.all()))

    def cells(
        self,
        columns: dict[str, int],
        earlier: int = 0,
        rejects: list[Reject] | None = None,
        typed: Mapping[str, Collection[pl.DataType]] | None = None,
    ) -> pl.DataFrame:
        """Read columns by their index, as trimmed text or null. Empty rows are left out.

        Args:
            earlier: How many rows the dataset's other files had. They count towards `MAX_ROWS`.
            rejects: Collects the lines that cannot be parsed. If it is None, such a line raises.
            typed: For some of the `columns`, the types that need not be turned into text.
        """
        frame, kept = self._read(set(columns.values()), earlier, rejects), typed or {}
        stored = (frame[str(number)].alias(role) for role, number in columns.items())
        return pl.DataFrame(
            each if each.dtype in kept.get(each.name, ()) else self._as_cells(each)
            for each in stored
        )

    def locate(self, rows: Collection[int]) -> dict[int, int]:
        """Map rows of `cells` to line numbers. This may read the file again, so it is slow."""
        wanted, lines = set(rows), zip(range(max(rows) + 1), self._lines(), strict=False)
        return {row: line for row, line in lines if row in wanted}

    def where(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.locate([row]).get(row)}"

    @abstractmethod
    def _read(self, numbers: set[int], earlier: int, rejects: list[Reject] | None) -> pl.DataFrame:
        """Read at least the columns at the indices `numbers`, each named by its index."""

    def _as_cells(self, column: pl.Series) -> pl.Series:
        """A column of `_read` as trimmed text, which in most formats it already is."""
        return column

    @abstractmethod
    def _lines(self) -> Iterator[int]:
        """The line number of each row, counted from 1."""

    def _names(self) -> str:
        return ", ".join(repr(name[:60]) for name in self.header[:40])

    def _require_room(self, rows: int) -> None:
        require_rows(rows, self.file)

    def _refuse_line(
        self, line: int, text: str, problem: str, rejects: list[Reject] | None
    ) -> None:
        if rejects is None:
            raise NextstopError(
                f"{self.file}, {self.unit} {line}: {text[:120]!r} {problem}. Mend or remove the "
                f'{self.unit}, or set bad_rows = "reject".'
            )
        rejects.append(Reject(self.file.path.name, line, None, text[:1000], problem))


def require_rows(rows: int, origin: object) -> None:
    """Refuse a dataset that has too many `rows`, counting those of `origin`."""
    if rows > MAX_ROWS:
        raise NextstopError(
            f"{origin} takes the dataset past the limit of {MAX_ROWS:,} rows. Use a shorter "
            "period, or a sample of the users."
        )


def trimmed(text: pl.Expr) -> pl.Expr:
    return pl.when((inner := text.str.strip_chars()) != "").then(inner)


def as_text(column: pl.Series) -> pl.Series:
    """A column of any type as trimmed text or null. A list becomes `a|b`, and 7.0 becomes 7."""
    if column.dtype == pl.List:
        column = column.cast(pl.List(pl.String)).list.join("|")
    elif column.dtype == pl.Duration:
        column = column.dt.total_seconds(fractional=True)
    elif column.dtype == pl.Binary:  # some writers keep text so, and others keep keys and shapes
        try:
            column = column.cast(pl.String)
        except pl.exceptions.ComputeError:
            column = column.bin.encode("hex")
    if column.dtype.is_float():
        column = column.fill_nan(None)
        whole = column.cast(pl.Int64, strict=False)
        column = whole if whole.eq_missing(column).all() else column
    if column.dtype.is_numeric():
        return column.cast(pl.String)
    return on_all_cores(column, trimmed(pl.first().cast(pl.String)))
