"""Reads a table or a query of Postgres, and replaces a table of lists."""

import os
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any

import polars as pl

from ...models import NextstopError
from ...models.core import sha256
from ..settings import DatasetSettings
from ..sources import folded, require_rows
from .origin import CONNECT_SECONDS, Origin
from .parts import Parts

_SAMPLE_ROWS = 1000
_NUMERIC = 1700  # the number by which Postgres knows the type
# The same rows must give the same text in the same order, whatever the server's defaults are.
_READING = """SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET extra_float_digits = 3;
              SET synchronize_seqscans = off"""
_LIST_COLUMNS = ["user_id", "rank", "item_id"]
_WRITE_SECONDS = 600


@dataclass(frozen=True)
class Postgres(Origin):
    """The dataset's `table` or `query`. Only the columns that its settings name are read."""

    def identity(self) -> object:
        return [self.address, self.settings.table_name, self.settings.query, self._wanted()]

    def state(self) -> str:
        with _reading(self.address, self.patience) as session:
            session.run(f"SET statement_timeout = {1000 * self.patience}")
            return str(self._summary(session))

    def copy(self, folder: Path) -> tuple[str, list[Path]]:
        with TemporaryDirectory(dir=folder) as scratch:
            with (
                _reading(self.address, self.patience) as session,
                closing(Parts(Path(scratch))) as parts,
            ):
                summary = self._summary(session)
                require_rows(summary[0], self.address, self.settings)
                rows = session.rows_of(self.settings)
                session.copy_out(f"SELECT {self._selected(session)} FROM {rows}", parts.write)
            paths = [folder / sha256(draft)[:20] / draft.name for draft in parts.paths]
            for draft, path in zip(parts.paths, paths, strict=True):
                path.parent.mkdir(exist_ok=True)
                if not path.exists():
                    draft.replace(path)
        return str(summary), paths

    def _wanted(self) -> list[str]:
        return sorted(set(map(folded, self.settings.read_columns().values())))

    def _summary(self, session: "_Session") -> tuple[Any, ...]:
        """The number of rows, and their latest time or order."""
        rows, columns = session.rows_of(self.settings), self.settings.columns
        rising = folded(columns.date or columns.time or columns.order or "")
        latest = [f"max({_quoted(n)})::text" for n in session.columns(rows) if folded(n) == rising]
        return session.run(f"SELECT {', '.join(['count(*)', *latest])} FROM {rows}")[0]

    def _selected(self, session: "_Session") -> str:
        """The wanted columns. A numeric id is spelt 1, and not 1.000."""
        types = session.columns(session.rows_of(self.settings))
        wanted = [name for name in types if folded(name) in self._wanted()]
        for role in ("user", "item"):
            if folded(name := getattr(self.settings.columns, role)) not in map(folded, wanted):
                raise NextstopError(
                    f"The rows of {self.address} have no column {name!r}, which columns.{role} "
                    f"names. They have {', '.join(map(repr, types))}."
                )
        return ", ".join(
            f"trim_scale({name}) AS {name}" if kind == _NUMERIC else name
            for name, kind in ((_quoted(each), types[each]) for each in wanted)
        )


def write_sample(address: str, settings: DatasetSettings, path: Path) -> None:
    """Write the first rows, with all their columns, as CSV. The columns are guessed from it."""
    with _reading(address, settings.timeout_seconds) as session, path.open("wb") as file:
        first_rows = f"SELECT * FROM {session.rows_of(settings)} LIMIT {_SAMPLE_ROWS}"
        session.copy_out(first_rows, file.write)


def replace_table(address: str, name: str, batches: Iterable[pl.DataFrame]) -> None:
    """Make `batches` the table's rows in one transaction, so that a reader sees old or new lists.

    A table that has their columns already keeps its grants, indexes and views.
    """
    first = next(batches := iter(batches))
    with _connected(address, _WRITE_SECONDS) as session:
        table, names = session.table(name), ", ".join(map(_quoted, first.columns))
        present = list(session.columns(table)) if session.exists(table) else None
        if present is not None and not set(_LIST_COLUMNS) <= set(present):
            raise NextstopError(
                f"The table {name} does not hold lists, since it lacks one of the columns "
                f"{', '.join(_LIST_COLUMNS)}. It is left as it is. Name another table."
            )
        if present is not None and set(first.columns) <= set(present):
            session.run(f"LOCK TABLE {table} IN EXCLUSIVE MODE; DELETE FROM {table}")
        else:
            columns = ", ".join(f"{_quoted(n)} {_sql_type(t)}" for n, t in first.schema.items())
            session.run(f"DROP TABLE IF EXISTS {table}; CREATE TABLE {table} ({columns})")
            session.run(f'CREATE INDEX ON {table} ("user_id", "rank")')
        for batch in chain([first], batches):
            session.copy_in(f"{table} ({names})", batch)
        session.run("COMMIT")


class _Session:
    """One connection, which counts the server's answers so that a silent server can be noticed."""

    def __init__(self, cursor: Any) -> None:
        self._cursor, self.answers = cursor, 0

    def run(self, statement: str, *values: object) -> list[tuple[Any, ...]]:
        self._cursor.execute(statement, values or None)
        self.answers += 1
        return list(self._cursor) if self._cursor.description else []

    def exists(self, table: str) -> bool:
        return self.run("SELECT to_regclass(%s)", table)[0][0] is not None

    def table(self, name: str) -> str:
        """The quoted name. A dot ends a schema's name, unless a table is called just that."""
        whole = _quoted(name)
        return whole if self.exists(whole) else ".".join(map(_quoted, name.split(".", 1)))

    def rows_of(self, settings: DatasetSettings) -> str:
        """What follows FROM."""
        if settings.table_name:
            return self.table(settings.table_name)
        return f"(\n{(settings.query or '').strip().rstrip(';')}\n) AS events"

    def columns(self, rows: str) -> dict[str, int]:
        """The names of the columns, with the numbers of their types."""
        self.run(f"SELECT * FROM {rows} LIMIT 0")
        return {column.name: column.type_code for column in self._cursor.description}

    def copy_out(self, query: str, write: Callable[[bytes], object]) -> None:
        """Give `write` the header, and then each row, as CSV."""
        self._write = write
        self.run("SET max_parallel_workers_per_gather = 0")  # workers would shuffle the rows
        self._cursor.copy_expert(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)", self)

    def write(self, row: bytes) -> None:
        """The driver calls this with each row of `copy_out`."""
        self.answers += 1
        self._write(row)

    def copy_in(self, target: str, rows: pl.DataFrame) -> None:
        text = rows.write_csv(include_header=False, quote_style="non_numeric").encode()
        self._cursor.copy_expert(f"COPY {target} FROM STDIN (FORMAT csv)", BytesIO(text))
        self.answers += 1


@contextmanager
def _reading(address: str, patience: int) -> Iterator[_Session]:
    """A session that can change nothing, and that sees the database as it was at one instant."""
    with _connected(address, patience, readonly=True, isolation_level="REPEATABLE READ") as session:
        session.run(_READING)
        yield session


@contextmanager
def _connected(address: str, patience: int, **mode: Any) -> Iterator[_Session]:
    import psycopg2

    options = {"connect_timeout": CONNECT_SECONDS, "client_encoding": "utf8"}
    gave_up = Event()
    try:
        with closing(psycopg2.connect(address, application_name="nextstop", **options)) as link:
            link.set_session(**mode)
            session = _Session(link.cursor())
            with _cut_when_silent(link.fileno(), session, patience, gave_up):
                yield session
    except psycopg2.Error as error:
        cause = str(error).strip().partition("\n")[0]  # further lines may quote a row
        if gave_up.is_set():
            cause = (
                f"it has sent nothing for {patience} s. If it needs more, raise timeout_seconds."
            )
        raise NextstopError(f"{address} cannot be used: {cause}") from None


@contextmanager
def _cut_when_silent(
    descriptor: int, session: _Session, patience: int, gave_up: Event
) -> Iterator[None]:
    """The driver would wait for ever, so a thread closes its socket if no answer comes."""
    ended = Event()

    def watch() -> None:
        seen = session.answers
        while not ended.wait(patience):
            if seen == (seen := session.answers):
                gave_up.set()
                with suppress(OSError):
                    line.shutdown(socket.SHUT_RDWR)

    with socket.socket(fileno=os.dup(descriptor)) as line:
        (thread := Thread(target=watch, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            thread.join()


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _sql_type(kind: pl.DataType) -> str:
    if kind.is_numeric():
        return "bigint" if kind.is_integer() else "double precision"
    return "boolean" if kind == pl.Boolean else "text"
