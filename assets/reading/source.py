"""One data file: its header, and its cells as text."""

import csv
import gzip
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, Self

import duckdb
import polars as pl

from ...models.errors import NextstopError
from ..database import connect

MAX_ROWS = 50_000_000

_CHUNK = 1 << 20
_SEPARATORS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_HEADER_WITHIN_LINES = 100
_LONGEST_HEADER = 100_000


@dataclass(frozen=True)
class Source:
    """A file whose header has been found.

    Attributes:
        separator: None for Parquet.
        header_line: From 1.
    """

    path: Path
    encoding: str
    header: list[str]
    separator: str | None = None
    header_line: int = 0

    @classmethod
    def open(cls, path: Path, encoding: str, recognised: Callable[[list[str]], int]) -> Self:
        """Take as header the first line and separator with the most `recognised` columns."""
        if {".parquet", ".pq"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
            with opened(path) as file:
                return cls(path, encoding, list(pl.read_parquet_schema(file)))
        with opened(path, encoding) as file:
            lines = list(islice(file, _HEADER_WITHIN_LINES))
            options = [
                cls(
                    path,
                    encoding,
                    next(csv.reader([line], delimiter=separator, skipinitialspace=True)),
                    separator,
                    number,
                )
                for number, line in enumerate((line[:_LONGEST_HEADER] for line in lines), 1)
                if line.strip()
                for separator in _SEPARATORS
            ]
        if not options:
            raise NextstopError(f"{path} is empty. It needs a header and one row for each event.")
        return max(options, key=lambda o: (recognised(o.header), len(o.header) > 1))

    def describe(self) -> str:
        names = ", ".join(repr(name[:60]) for name in self.header[:40])
        if self.separator is None:
            return f"Its columns are {names}."
        return f"Line {self.header_line}, split at {_SEPARATORS[self.separator]}, has {names}."

    def cells(self, columns: dict[str, int], earlier: int = 0) -> pl.DataFrame:
        """The given columns, by number, as trimmed text or null. Empty rows are left out.

        `earlier` rows, of the dataset's other files, count towards its limit.
        """
        numbers = set(columns.values())
        frame = self._delimited(earlier) if self.separator else self._parquet(numbers, earlier)
        for name in frame.columns:  # one at a time, so that the table is never held twice
            text = pl.col(name).str.strip_chars()
            frame = frame.with_columns(pl.when(text != "").then(text))
        if self.separator:
            frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
        return frame.select(**{role: pl.col(str(number)) for role, number in columns.items()})

    def locate(self, rows: Sequence[int]) -> dict[int, str]:
        """Where rows of `cells` are in the file. It reads the file again, so it is for errors."""
        if self.separator is None:
            return {row: f"row {row + 1}" for row in rows}
        lines = enumerate(islice((line for line, _ in self._records()), max(rows) + 1))
        return {row: f"line {line}" for row, line in lines if row in rows}

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not empty, each with the line that it starts on."""
        assert self.separator is not None
        with opened(self.path, self.encoding) as file:
            reader = csv.reader(islice(file, self.header_line, None), delimiter=self.separator)
            lines_read = 0
            for record in reader:
                if "".join(record).strip():
                    yield self.header_line + lines_read + 1, record
                lines_read = reader.line_num

    def _parquet(self, numbers: set[int], earlier: int) -> pl.DataFrame:
        with opened(self.path) as file:
            self.require_room(earlier + pl.scan_parquet(file).select(pl.len()).collect().item())
        with opened(self.path) as file:
            frame = pl.read_parquet(file, columns=[self.header[number] for number in numbers])
            return pl.DataFrame({str(n): _as_text(frame[self.header[n]]) for n in numbers})

    def _delimited(self, rows: int) -> pl.DataFrame:
        with TemporaryDirectory() as folder, connect() as database:
            body = Path(folder) / "body.csv"
            with opened(self.path, self.encoding) as file, body.open("w", encoding="utf-8") as out:
                for _ in range(self.header_line):
                    file.readline()
                while chunk := file.read(_CHUNK):
                    self.require_room(rows := rows + chunk.count("\n"))
                    out.write(chunk)
            columns = {str(number): "VARCHAR" for number in range(len(self.header))}
            try:
                frame = pl.DataFrame(
                    database.sql(_READ, params=[str(body), self.separator, columns])
                )
            except duckdb.Error as error:
                raise NextstopError(f"{self.path} cannot be read as a table: {error}") from error
            rejects = database.sql(
                "SELECT csv_line, error_message, line FROM reject_errors ORDER BY line"
            )
            for text, reason, number in rejects.fetchall():
                if text.replace(self.separator, "").strip():
                    raise self._malformed(text.strip(), reason, number)
        return frame

    def require_room(self, rows: int) -> None:
        if rows > MAX_ROWS:
            raise NextstopError(
                f"{self.path} takes the dataset past the limit of {MAX_ROWS:,} rows. Use a shorter "
                "period, or a sample of the users."
            )

    def _malformed(self, text: str, reason: str, number: int) -> NextstopError:
        # DuckDB counts a quoted cell of several lines as one line, so prefer an exact count.
        uneven = (line for line, record in self._records() if len(record) != len(self.header))
        line = next(uneven, self.header_line + number)
        return NextstopError(
            f"{self.path}, line {line}: {text[:120]!r} does not fit the header's "
            f"{len(self.header)} columns ({reason.strip()}). Mend or remove the line; a cell that "
            f"holds {self.separator!r} needs double quotes around it."
        )


_READ = """FROM read_csv(?, delim = ?, columns = ?, auto_detect = false, header = false,
                         quote = '"', escape = '"', store_rejects = true)"""


def _as_text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List:
        return column.cast(pl.List(pl.String)).list.join("|")
    if column.dtype.is_float():
        column = column.fill_nan(None)
        whole = column.cast(pl.Int64, strict=False)
        column = whole if whole.eq_missing(column).all() else column
    return column.cast(pl.String)


@contextmanager
def opened(path: Path, encoding: str | None = None) -> Iterator[IO[Any]]:
    """The file, unzipped, and as text if an encoding is given."""
    opener: Callable[..., Any] = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt" if encoding else "rb", encoding=encoding) as file:
            yield file
    except UnicodeError as error:
        raise NextstopError(
            f"{path} is not text in {str(encoding).removesuffix('-sig')} ({error}). Save it as CSV "
            "in UTF-8, or set `encoding`, for example to cp1252 or utf-16."
        ) from error
    except (gzip.BadGzipFile, EOFError, zlib.error, csv.Error, pl.exceptions.PolarsError) as error:
        raise NextstopError(f"{path} is damaged, or not what its name says: {error}") from error
