"""A dataset's numbered entries in SQLite or Postgres. All of the log's SQL is here.

An entry is an event, or the mark of a forgotten user. A writer first updates the dataset's row in
`nextstop_live_logs`, which gives it its numbers and holds up other writers until it commits. So
entries become visible in the order of their numbers, and a reader's cursor never passes one.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any, Self
from uuid import uuid4

import sqlalchemy as sql
from filelock import FileLock

from ..databases import connected, postgres_engine, sqlite_engine, vacuum
from .log import Entry, LogError

_KEYS_AT_ONCE = 5000
_HANG_MILLISECONDS = 15_000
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
_EVENTS_OF_USER = sql.and_(
    _OURS, _ENTRIES.c.user_digest == sql.bindparam("digest"), _ENTRIES.c.event.is_not(None)
)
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
    """Threads may share one. Errors of the database become `LogError`s.

    Attributes:
        id: Tells this log from any other with the same name. `create` sets it.
    """

    def __init__(self, engine: sql.Engine, dataset: str, place: str) -> None:
        self._engine, self._name, self._place = engine, {"name": dataset}, place
        self.id, self.is_shared = "", engine.dialect.name == "postgresql"
        self._writing = Lock()  # SQLite's own way to wait for a lock is to sleep

    @classmethod
    def in_sqlite(cls, path: Path, dataset: str) -> Self:
        engine = sqlite_engine(path)

        @sql.event.listens_for(engine, "connect")
        def set_up(connection: Any, _: object) -> None:
            # While one connection switches a new file to WAL, SQLite does not let another wait.
            with FileLock(path.with_name("setup.lock")):
                connection.execute("PRAGMA journal_mode = WAL")
            connection.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")

        return cls(engine, dataset, str(path))

    @classmethod
    def in_postgres(cls, address: str, dataset: str, variable: str) -> Self:
        return cls(
            postgres_engine(address, variable), dataset, f"the database that {variable} names"
        )

    def find_id(self) -> str | None:
        """None if the log was never created."""
        with self._connection() as connection:
            if not sql.inspect(connection).has_table(_LOGS.name):
                return None
            ours = _LOGS.c.dataset == self._name["name"]
            return connection.scalar(sql.select(_LOGS.c.id).where(ours))

    def create(self) -> None:
        """Create the log unless it is there."""
        self.id = self.find_id() or self._insert_log()

    def _insert_log(self) -> str:
        row = {"dataset": self._name["name"], "id": uuid4().hex, "last_number": 0}
        # Of two servers that start together, one finds the other's row in its way.
        with self._connection() as connection, suppress(sql.exc.IntegrityError):
            if self.is_shared:  # Postgres's IF NOT EXISTS is not atomic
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
            if self.is_shared:  # a server that hangs here must not hold up the others for good
                limit = f"idle_in_transaction_session_timeout = {_HANG_MILLISECONDS}"
                connection.exec_driver_sql(f"SET LOCAL {limit}")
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
            if marks := [{**self._name, "digest": r["key"]} for r in rows if r["event"] is None]:
                connection.execute(sql.delete(_ENTRIES).where(_EVENTS_OF_USER), marks)
        return len(rows)

    def after(self, cursor: int) -> list[Entry]:
        with self._connection() as connection:
            return [*map(Entry._make, connection.execute(_AFTER, {**self._name, "cursor": cursor}))]

    def erase(self, mark: Entry) -> int:
        """Add a user's mark, clear their events from the files too, and count those events."""
        with self._connection() as connection:
            theirs = sql.select(sql.func.count()).where(_EVENTS_OF_USER)
            events = connection.scalar(theirs, {**self._name, "digest": mark.key}) or 0
        self.add([mark])
        with self._connection() as connection:
            vacuum(connection, [_ENTRIES.name])
        return events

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

    def _connection(self) -> AbstractContextManager[sql.Connection]:
        return connected(self._engine, f"The live events in {self._place}", LogError)
