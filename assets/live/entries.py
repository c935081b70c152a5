"""A dataset's numbered entries in SQLite or Postgres. All of the log's SQL is here.

An entry is an event, or the mark of a forgotten user. A writer first updates the dataset's row in
`nextstop_live_logs`, which gives it its numbers and holds up other writers until it commits. So
entries become visible in the order of their numbers, and a reader's cursor never passes one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any, Self
from uuid import uuid4

import sqlalchemy as sql
from filelock import FileLock

from .log import Entry, LogError

_WAIT_SECONDS = 30
_CONNECT_SECONDS = 5
_KEYS_AT_ONCE = 5000
_CREATING = int.from_bytes(b"nextstop")  # the number of a lock in Postgres

_TABLES = sql.MetaData()
_LOGS = sql.Table(
    "nextstop_live_logs",
    _TABLES,
    sql.Column("dataset", sql.Text, primary_key=True),
    sql.Column("id", sql.Text, nullable=False),
    sql.Column("last_number", sql.BigInteger, nullable=False),
)
_ENTRIES = sql.Table(
    "nextstop_live_entries",
    _TABLES,
    sql.Column("dataset", sql.Text, primary_key=True),
    sql.Column("number", sql.BigInteger, primary_key=True, autoincrement=False),
    sql.Column("key", sql.Text, nullable=False),
    sql.Column("user_digest", sql.Text, nullable=False),
    sql.Column("event", sql.Text),
    sql.UniqueConstraint("dataset", "key"),
)
_OURS = _ENTRIES.c.dataset == sql.bindparam("name")
_TAKE_NUMBERS = (
    sql.update(_LOGS)
    .where(_LOGS.c.dataset == sql.bindparam("name"))
    .values(last_number=_LOGS.c.last_number + sql.bindparam("count"))
    .returning(_LOGS.c.last_number)
)
_KNOWN = sql.select(_ENTRIES.c.key).where(
    _OURS, _ENTRIES.c.key.in_(sql.bindparam("keys", expanding=True))
)
_AFTER = (
    sql.select(*_ENTRIES.c["number", "key", "user_digest", "event"])
    .where(_OURS, _ENTRIES.c.number > sql.bindparam("cursor"))
    .order_by(_ENTRIES.c.number)
)


class Entries:
    """Threads may share one. Errors of the database become `LogError`s."""

    def __init__(self, engine: sql.Engine, dataset: str, place: str) -> None:
        self._engine, self._name, self._place = engine, {"name": dataset}, place
        self._writing = Lock()  # SQLite's own way to wait for a lock is to sleep

    @classmethod
    def in_sqlite(cls, path: Path, dataset: str) -> Self:
        url = sql.URL.create("sqlite", database=str(path))
        engine = sql.create_engine(url, connect_args={"timeout": _WAIT_SECONDS}, max_overflow=-1)

        @sql.event.listens_for(engine, "connect")
        def set_up(connection: Any, _: object) -> None:
            # While one connection switches a new file to WAL, SQLite does not let another wait.
            with FileLock(path.with_name("setup.lock")):
                connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")

        return cls(engine, dataset, str(path))

    @classmethod
    def in_postgres(cls, address: str, dataset: str, variable: str) -> Self:
        """`variable` names where `address` came from. No message shows the address itself."""
        url = None
        with suppress(sql.exc.ArgumentError, ValueError):
            url = sql.make_url(address)
        if url is None or url.drivername != "postgresql" or "@" in (url.host or ""):
            raise LogError(
                f"{variable} should be an address like postgresql://USER:PASSWORD@HOST/DATABASE, "
                "with any @ in the password written as %40."
            )
        engine = sql.create_engine(
            url.set(drivername="postgresql+psycopg2"),
            connect_args={"connect_timeout": url.query.get("connect_timeout", _CONNECT_SECONDS)},
            client_encoding="utf8",
            isolation_level="READ COMMITTED",
            pool_pre_ping=True,
        )
        return cls(engine, dataset, f"the database that {variable} names")

    def find_id(self) -> str | None:
        """What tells this log from any other with the same name. None if it was never created."""
        with self._connection() as connection:
            if not sql.inspect(connection).has_table(_LOGS.name):
                return None
            ours = _LOGS.c.dataset == self._name["name"]
            return connection.scalar(sql.select(_LOGS.c.id).where(ours))

    def create(self) -> str:
        """Create the log unless it is there, and return its id."""
        row = {"dataset": self._name["name"], "id": uuid4().hex, "last_number": 0}
        if found := self.find_id():
            return found
        # Of two servers that start together, one finds the other's row in its way.
        with self._connection() as connection, suppress(sql.exc.IntegrityError):
            if connection.dialect.name == "postgresql":  # its IF NOT EXISTS is not atomic
                connection.execute(sql.select(sql.func.pg_advisory_xact_lock(_CREATING)))
            for table in (_ENTRIES, _LOGS):
                connection.execute(sql.schema.CreateTable(table, if_not_exists=True))
            connection.execute(sql.insert(_LOGS), row)
            connection.commit()
        return str(self.find_id())

    def add(self, entries: Sequence[Entry]) -> int:
        """Add, in one transaction, those that are new and not of a forgotten user. Count them.

        A mark of a forgotten user deletes their events.
        """
        if not entries:
            return 0
        with self._writing, self._connection() as connection, connection.begin():
            last = connection.scalar(_TAKE_NUMBERS, {**self._name, "count": len(entries)})
            if last is None:
                raise LogError(f"The live events in {self._place} have been deleted. Start again.")
            known, numbers, rows = (
                self._known(connection, entries),
                count(last - len(entries) + 1),
                [],
            )
            for entry in entries:
                if entry.key not in known and entry.user_digest not in known:
                    known.add(entry.key)
                    rows.append(entry._asdict() | {"dataset": self._name["name"]})
                    rows[-1]["number"] = next(numbers)
            if rows:
                connection.execute(sql.insert(_ENTRIES), rows)
            for row in (row for row in rows if row["event"] is None):
                theirs = _ENTRIES.c.user_digest == row["key"], _ENTRIES.c.event.is_not(None)
                connection.execute(sql.delete(_ENTRIES).where(_OURS, *theirs), self._name)
        return len(rows)

    def after(self, cursor: int) -> list[Entry]:
        with self._connection() as connection:
            return [*map(Entry._make, connection.execute(_AFTER, {**self._name, "cursor": cursor}))]

    def count_events(self, user_digest: str) -> int:
        theirs = _ENTRIES.c.user_digest == user_digest, _ENTRIES.c.event.is_not(None)
        with self._connection() as connection:
            query = sql.select(sql.func.count()).where(_OURS, *theirs)
            return connection.scalar(query, self._name) or 0

    def vacuum(self) -> None:
        """Have the database let go of deleted rows, which it would keep in its files."""
        with self._connection() as connection:
            vacuum(connection, _ENTRIES.name)

    def close(self) -> None:
        self._engine.dispose()

    def _known(self, connection: sql.Connection, entries: Sequence[Entry]) -> set[str]:
        """Which of the entries' keys, and of their users' marks, are there already."""
        keys = list({key for entry in entries for key in (entry.key, entry.user_digest)})
        parts = (keys[at : at + _KEYS_AT_ONCE] for at in range(0, len(keys), _KEYS_AT_ONCE))
        return {
            key
            for part in parts
            for key in connection.scalars(_KNOWN, {**self._name, "keys": part})
        }

    @contextmanager
    def _connection(self) -> Iterator[sql.Connection]:
        try:
            with self._engine.connect() as connection:
                yield connection
        except sql.exc.SQLAlchemyError as error:
            # Further lines, and SQLAlchemy's own message, may quote an event.
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise LogError(f"The live events in {self._place} cannot be used: {cause}") from None


def vacuum(connection: sql.Connection, table: str) -> None:
    """Clear what is left of old rows: in SQLite, from all free pages and the write-ahead log."""
    connection = connection.execution_options(isolation_level="AUTOCOMMIT")
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f'VACUUM "{table}"')
        return
    connection.exec_driver_sql("VACUUM")
    if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
        raise LogError(
            f"Another program keeps reading {connection.engine.url.database}, so deleted rows stay "
            "in its write-ahead log. Close that program, and run this again."
        )
