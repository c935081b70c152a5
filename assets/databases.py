"""Connections to SQLite and Postgres whose errors show no password and no row.

SQLAlchemy is slow to load, so import this only where a database is about to be used.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sql

from ..models import NextstopError, SettingError

_WAIT_SECONDS = 30
_CONNECT_SECONDS = 5


def sqlite_engine(path: Path) -> sql.Engine:
    url = sql.URL.create("sqlite", database=str(path))
    return sql.create_engine(url, connect_args={"timeout": _WAIT_SECONDS}, max_overflow=-1)


def postgres_engine(address: str, variable: str) -> sql.Engine:
    """`variable` names where `address` came from."""
    url = None
    with suppress(sql.exc.ArgumentError, ValueError):
        url = sql.make_url(address)
    if url is None or url.drivername != "postgresql" or "@" in (url.host or ""):
        raise SettingError(
            f"{variable} should be an address like postgresql://USER:PASSWORD@HOST/DATABASE, "
            "with any @ in the password written as %40."
        )
    return sql.create_engine(
        url.set(drivername="postgresql+psycopg2"),
        connect_args={"connect_timeout": url.query.get("connect_timeout", _CONNECT_SECONDS)},
        client_encoding="utf8",
        isolation_level="READ COMMITTED",
        pool_pre_ping=True,
    )


@contextmanager
def connected(
    engine: sql.Engine, what: str, kind: type[NextstopError] = NextstopError
) -> Iterator[sql.Connection]:
    """A connection. An error of the database becomes a `kind` that says `what` cannot be used."""
    try:
        with engine.connect() as connection:
            yield connection
    except sql.exc.SQLAlchemyError as error:
        # Further lines, and SQLAlchemy's own message, may quote a row.
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        raise kind(f"{what} cannot be used: {cause}") from None


def vacuum(connection: sql.Connection, tables: list[str]) -> None:
    """Clear what is left of old rows: in SQLite, from all free pages and the write-ahead log."""
    connection = connection.execution_options(isolation_level="AUTOCOMMIT")
    if connection.dialect.name != "sqlite":
        for table in tables:
            connection.exec_driver_sql(f'VACUUM "{table}"')
        return
    connection.exec_driver_sql("VACUUM")
    if connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
        raise NextstopError(
            f"Another program keeps reading {connection.engine.url.database}, so deleted rows stay "
            "in its write-ahead log. Close that program, and run this again."
        )
