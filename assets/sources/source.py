"""The base class of the readers, each of which gives a file's header and its cells as text."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from ...models import NextstopError
from .file import File
from .frames import on_all_cores
from .limits import require_rows_at_once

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


class Stored(NamedTuple):
    """A column's type and, for integers, their least and greatest value if the file notes them."""

    kind: pl.DataType
    bounds: tuple[int, int] | None = None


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

    def cells(self, columns: dict[str, int], rejects: list[Reject] | None = None) -> pl.DataFrame:
        """Read columns by their index, as trimmed text or null. Empty rows are left out.

        Args:
            rejects: Collects the lines that cannot be parsed. If it is None, such a line raises.
        """
        return next(self.batches(columns, rejects, whole=True))

    def batches(
        self,
        columns: dict[str, int],
        rejects: list[Reject] | None,
        typed: Mapping[str, Collection[pl.DataType]] | None = None,
        *,
        whole: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """The `cells` in one or more batches. Only Parquet gives several, and not if `whole`.

        Args:
            typed: For some of the `columns`, the types that need not be turned into text.
        """
        numbers, kept = set(columns.values()), typed or {}
        for frame in [self._read(numbers, rejects)] if whole else self._batches(numbers, rejects):
            stored = (frame[str(number)].alias(role) for role, number in columns.items())
            yield pl.DataFrame(
                each if each.dtype in kept.get(each.name, ()) else self._as_cells(each)
                for each in stored
            )

    def stored(self, number: int) -> Stored:
        """What the file says of the column at an index, without being read."""
        return Stored(pl.String())

    def locate(self, rows: Collection[int]) -> dict[int, int]:
        """Map rows of `cells` to line numbers. This may read the file again, so it is slow."""
        wanted, lines = set(rows), zip(range(max(rows) + 1), self._lines(), strict=False)
        return {row: line for row, line in lines if row in wanted}

    def where(self, row: int) -> str:
        return f"{self.file}, {self.unit} {self.locate([row]).get(row)}"

    @abstractmethod
    def _read(self, numbers: set[int], rejects: list[Reject] | None) -> pl.DataFrame:
        """Read at least the columns at the indices `numbers`, each named by its index."""

    def _batches(self, numbers: set[int], rejects: list[Reject] | None) -> Iterator[pl.DataFrame]:
        """The same as `_read`, in batches if the format allows."""
        yield self._read(numbers, rejects)

    def _as_cells(self, column: pl.Series) -> pl.Series:
        """A column of `_read` as trimmed text, which in most formats it already is."""
        return column

    @abstractmethod
    def _lines(self) -> Iterator[int]:
        """The line number of each row, counted from 1."""

    def _names(self) -> str:
        return ", ".join(repr(name[:60]) for name in self.header[:40])

    def _require_room(self, rows: int) -> None:
        require_rows_at_once(rows, self.file)

    def _refuse_line(
        self, line: int, text: str, problem: str, rejects: list[Reject] | None
    ) -> None:
        if rejects is None:
            raise NextstopError(
                f"{self.file}, {self.unit} {line}: {text[:120]!r} {problem}. Mend or remove the "
                f'{self.unit}, or set bad_rows = "reject".'
            )
        rejects.append(Reject(self.file.path.name, line, None, text[:1000], problem))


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
