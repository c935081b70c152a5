"""Reads CSV and other delimited text. A workbook's sheet arrives here as CSV too."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal, Self

import duckdb
import polars as pl

from ...models import NextstopError
from .database import connect
from .file import File
from .limits import ROW_LIMIT
from .source import SAMPLE_LENGTH, SAMPLE_ROWS, Reject, Source, trimmed

if TYPE_CHECKING:
    from _csv import Reader

_SEPARATORS = {
    ",": "commas",
    "\t": "tabs",
    ";": "semicolons",
    "|": "bars",
    "::": "double colons",
    " ": "spaces",
}
_UNIT = "\x1f"
_HEADER_WITHIN_LINES = 100
# A row that is written again may grow, as when its quotes are doubled.
_REWRITTEN_BYTES = 3 * ROW_LIMIT.size
# Through a file, Polars can trim the cells as they come, and the table is never held twice.
_CONVERT = """COPY (FROM read_csv($body, delim = $separator, columns = $columns, header = false,
                    auto_detect = false, quote = $quote, escape = $quote, store_rejects = true,
                    max_line_size = $longest))
              TO $table (FORMAT parquet, COMPRESSION lz4, DICTIONARY_SIZE_LIMIT 0)"""
_FAULTS = """SELECT csv_line, error_type = 'LINE SIZE OVER MAXIMUM', error_message
             FROM reject_errors ORDER BY line"""


class StrayQuoteError(NextstopError):
    """A double quote is not closed, in a file with tabs whose cells are seldom quoted."""


@dataclass(frozen=True)
class Delimited(Source):
    """Delimited text. Rows begin after `skipped` lines. Unless `headed`, columns are numbered."""

    separator: str
    skipped: int
    headed: bool

    @classmethod
    def open(cls, file: File, recognised: Callable[[list[str]], int] | None) -> Self:
        """Find the separator and the header: the line with the most `recognised` columns."""
        first = islice(file.lines(ROW_LIMIT), _HEADER_WITHIN_LINES * 2)
        lines = [line[:SAMPLE_LENGTH] for line in first]
        options = [
            (next(_split([line], separator, file)), separator, number)
            for number, line in enumerate(lines[:_HEADER_WITHIN_LINES], 1)
            if line.strip()
            for separator in _SEPARATORS
        ]
        if not options:
            raise NextstopError(f"{file} is empty. It needs a header and one row for each event.")
        if recognised:
            header, separator, number = max(
                options, key=lambda option: (recognised(option[0]), len(option[0]) > 1)
            )
        else:
            separator, width, number = _guess_layout(options)
            header = [str(n + 1) for n in range(width)]
        rows = (next(_split([line], separator, file)) for line in lines[number:] if line.strip())
        sample = [row for row in rows if "".join(row).strip()][:SAMPLE_ROWS]
        return cls(file, header, sample, separator, number, recognised is not None)

    def describe(self) -> str:
        split = f"split at {_SEPARATORS[self.separator]}"
        if self.headed:
            return f"Line {self.skipped}, {split}, has {self._names()}."
        return f"It is read without a header, {split}, into the columns 1 to {len(self.header)}."

    def _read(self, numbers: set[int], rejects: list[Reject] | None) -> pl.DataFrame:
        with TemporaryDirectory() as folder:
            body, table = Path(folder, "body"), Path(folder, "table")
            self._copy_body(body)
            quote = '"' * self.file.is_quoted
            if fault := self._convert(body, self.separator, quote, table, ROW_LIMIT.size):
                self._keep_whole_rows(body, rejects)
                fault = self._convert(body, ",", '"', table, _REWRITTEN_BYTES)
            if fault:
                raise NextstopError(f"{self.file} cannot be read as a table: {fault}")
            cells = pl.scan_parquet(table, glob=False).select(trimmed(pl.all()))
            filled = cells.filter(pl.any_horizontal(pl.all().is_not_null()))
            frame = filled.collect(engine="streaming")
        self._note_swallowed_rows(frame)
        return frame

    def _copy_body(self, body: Path) -> None:
        """Write the text below the header to a plain file for DuckDB."""
        above, rows = self.skipped, 0
        with body.open("w", encoding="utf-8", newline="") as out:
            for block in self.file.blocks(ROW_LIMIT):
                *skipped, kept = block.split("\n", above)
                if not (above := above - len(skipped)):
                    self._require_room(rows := rows + kept.count("\n"))
                    out.write(kept)

    def _note_swallowed_rows(self, frame: pl.DataFrame) -> None:
        """Warn where two stray quotes have made one cell of several rows, which is valid CSV."""
        broken = frame.select(pl.all().str.contains("\n", literal=True))
        for cells in frame:
            rows = broken[cells.name].arg_true()
            breaks, marks = (
                cells.gather(rows).str.count_matches(each, literal=True)
                for each in ("\n", self.separator)
            )
            if len(rows := rows.filter(marks == breaks * (len(self.header) - 1))):
                self.warnings.append(
                    f"{self.where(rows[0])}: a quoted cell holds what look like whole rows. If "
                    "they are, remove its stray double quotes, or set quotes = false."
                )

    def _convert(
        self, body: Path, separator: str, quote: str, table: Path, longest: int
    ) -> str | None:
        """Convert `body` to the Parquet file `table`. Return the first bad line's fault, if any."""
        columns = {str(number): "VARCHAR" for number in range(len(self.header))}
        paths = {"body": str(body), "table": str(table)}
        layout = {"separator": separator, "quote": quote, "columns": columns, "longest": longest}
        with connect() as database:
            try:
                database.execute(_CONVERT, paths | layout)
            except duckdb.Error as error:
                return str(error)
            # An empty row is no fault, but DuckDB shows only the start of a long one.
            for text, is_long, fault in database.sql(_FAULTS).fetchall():
                if is_long or text.replace(separator, "").strip():
                    return str(fault)
        return None

    def _keep_whole_rows(self, body: Path, rejects: list[Reject] | None) -> None:
        """Rewrite `body` without the bad lines, and report those. DuckDB may misnumber them."""
        misfit = (
            f"does not fit the header's {len(self.header)} columns (a cell that holds "
            f"{self.separator!r} needs double quotes around it)"
        )
        with body.open("w", encoding="utf-8", newline="") as out:
            writer = csv.writer(out)
            for line, record in self._records(strict=True):
                if self._fits(record):
                    writer.writerow(record[: len(self.header)])
                else:  # a record of several lines may have swallowed good ones
                    text = self.separator.join(record)
                    self._refuse_line(line, text, misfit, None if "\n" in text else rejects)

    def _fits(self, record: list[str]) -> bool:
        return len(record) >= len(self.header) and not "".join(record[len(self.header) :]).strip()

    def _lines(self) -> Iterator[int]:
        return (line for line, record in self._records() if self._fits(record))

    def _records(self, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not empty, each with the line that it starts on."""
        line = self.skipped + 1

        def within_limit() -> Iterator[str]:
            size = 0
            lines = enumerate(self.file.lines(ROW_LIMIT), 1)
            for number, text in islice(lines, self.skipped, None):
                size = len(text.encode()) + (size if number > line else 0)
                if size - text.endswith("\n") > ROW_LIMIT.size:
                    raise self._long_row(line, number)
                yield text

        reader = _split(within_limit(), self.separator, self.file, strict=strict)
        try:
            for record in reader:
                if "".join(record).strip():
                    yield line, record
                line = self.skipped + reader.line_num + 1
        except csv.Error as error:
            raise self._quote_error(
                f"{self.file}, line {line}: a double quote opens a cell and does not close it "
                f"({error}). Mend the line; a quote inside a cell is written twice. If the file "
                "never encloses cells in quotes, set quotes = false."
            ) from error

    def _long_row(self, first: int, last: int) -> NextstopError:
        where = f"{self.file}, line {first}"
        remedy = (
            f"A quoted cell carries it on to line {last} or further. Shorten the cell, or remove "
            "the double quote if it is a stray one, or set quotes = false."
        )
        if first == last:
            return ROW_LIMIT.error(where)
        return self._quote_error(str(ROW_LIMIT.error(where, remedy)))

    def _quote_error(self, message: str) -> NextstopError:
        lines = list(islice(self.file.lines(ROW_LIMIT), self.skipped + SAMPLE_ROWS))
        seldom = 2 * sum('"' in line for line in lines) < len(lines)
        return (StrayQuoteError if seldom and self.separator == "\t" else NextstopError)(message)


def _guess_layout(options: list[tuple[list[str], str, int]]) -> tuple[str, int, int]:
    """Guess a headerless file's separator, its number of columns, and its lines of title."""

    def filled(cells: list[str]) -> int:
        return max((number for number, cell in enumerate(cells, 1) if cell.strip()), default=0)

    widths = {
        separator: Counter(filled(cells) for cells, tried, _ in options if tried == separator)
        for separator in _SEPARATORS
    }
    usual = {s: max(counts, key=lambda w: (counts[w], w)) for s, counts in widths.items()}
    # Cells hold spaces too, so those come last.
    separator = max(usual, key=lambda s: min(usual[s], 1.5) if s == " " else usual[s])
    rows = (n for cells, s, n in options if s == separator and 2 * filled(cells) >= usual[s])
    return separator, usual[separator], next(rows) - 1


def _split(lines: Iterable[str], separator: str, file: File, *, strict: bool = False) -> "Reader":
    # Python's own limit on a cell is lower than ours. It is the process's, so it is only raised.
    csv.field_size_limit(max(csv.field_size_limit(), ROW_LIMIT.size))
    if len(separator) > 1:  # Python's reader takes a single character
        lines = (line.replace(separator, _UNIT) for line in lines)
    single = _UNIT if len(separator) > 1 else separator
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if file.is_quoted else csv.QUOTE_NONE
    return csv.reader(
        lines, delimiter=single, quoting=quoting, skipinitialspace=True, strict=strict
    )
