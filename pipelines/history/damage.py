"""Finding damage in Dagster's SQLite files, and setting a damaged one aside."""

import json
import re
import sqlite3
import zlib
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from ..console import warn

# Any other code, such as that of a full disk or a lock, says nothing of the file itself.
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
# The columns that hold JSON, as text or compressed.
_ENCODED = re.compile(r".*body|.*event|last_materialization|cached_status_data")
_BUSY_SECONDS = 30


def as_text(content: bytes) -> str:
    """Raises `ValueError` for bytes that neither Dagster nor an editor would have written."""
    if _CONTROL_CHARACTER.search(text := content.decode()):
        raise ValueError("It holds a control character.")
    return text


def damage_of(database: Path) -> str | None:
    """What is wrong with a database, if anything is."""
    if not database.is_file():
        return "is missing"
    if not database.stat().st_size:
        return "is empty"
    try:
        with closing(sqlite3.connect(database, _BUSY_SECONDS)) as connection:
            _read_all(connection)
    except sqlite3.Error as error:
        if result_code(error) not in _DAMAGE_CODES:
            raise
        return f"is damaged ({error})" if str(error).isprintable() else "is damaged"
    except (ValueError, TypeError, zlib.error):
        return "is damaged (its records cannot be read)"
    return None


def result_code(error: BaseException) -> int:
    """SQLite's primary code for an error, or 0 if it has none."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def _read_all(connection: sqlite3.Connection) -> None:
    """SQLite checks how its pages fit together. Only reading the records finds damage in them."""
    connection.text_factory = as_text
    if connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        raise ValueError("The integrity check has failed.")
    if not connection.execute("SELECT * FROM alembic_version").fetchall():
        raise ValueError("Its tables were never finished.")
    schema = connection.execute("SELECT type, name, sql FROM sqlite_master").fetchall()
    for table in (name for kind, name, _ in schema if kind == "table"):
        rows = connection.execute(f'SELECT * FROM "{table}"')
        encoded = [i for i, (name, *_) in enumerate(rows.description) if _ENCODED.fullmatch(name)]
        for value in filter(None, (row[place] for row in rows for place in encoded)):
            json.loads(zlib.decompress(value) if isinstance(value, bytes) else value)


def set_aside(home: Path, paths: list[Path], fault: str) -> None:
    """Move `paths` into a new folder under `home/damaged`, and tell the user why."""
    folder = home / "damaged" / f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%f}"
    folder.mkdir(parents=True)
    for path in paths:
        path.rename(folder / path.name)
    warn([f"{fault}. It is kept in {folder}, and a new one is made. Stored results are unharmed."])
