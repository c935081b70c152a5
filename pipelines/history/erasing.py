"""Erases a user from Dagster's history, where previews show rows and errors quote ids.

Dagster can only delete whole runs, which would lose what the sensor and the asset graph go by. So
this edits the JSON in its tables.
"""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sql

from ...assets import Workspace
from ...assets.databases import connected, postgres_engine, sqlite_engine, vacuum
from ...assets.forgetting import Mentions
from ...assets.live import POSTGRES_VARIABLE
from .home import dagster_home
from .instance import open_instance, repair_run_logs

# Each table's column of JSON that holds metadata or messages.
_COLUMNS = {
    "event_logs": "event",
    "asset_keys": "last_materialization",
    "asset_check_executions": "evaluation_event",
    "job_ticks": "tick_body",
    "bulk_actions": "body",
}


def erase_history(workspace: Workspace, user_id: str) -> int:
    """Returns how many records were changed, and damaged files deleted."""
    home, mentions = workspace.root / "dagster", Mentions(user_id)
    if dagster_home(workspace).exists():
        with open_instance(workspace) as instance:  # these set aside whatever is damaged
            repair_run_logs(workspace, instance)
    # What was set aside cannot be edited, and its text may be split between pages.
    damaged = [path for path in home.glob("**/damaged/**/*.db*") if path.is_file()]
    for path in damaged:
        path.unlink()
    count = len(damaged)
    for engine, place in _databases(home):
        try:
            with connected(engine, f"Dagster's history in {place}") as connection:
                tables = [name for name in _COLUMNS if sql.inspect(connection).has_table(name)]
                count += sum(_erase(connection, table, mentions) for table in tables)
                connection.commit()
                vacuum(connection, tables)
        finally:
            engine.dispose()
    return count


def _databases(home: Path) -> Iterator[tuple[sql.Engine, str]]:
    for path in sorted(home.rglob("*.db")):
        yield sqlite_engine(path), str(path)
    if address := os.environ.get(POSTGRES_VARIABLE):
        yield postgres_engine(address, POSTGRES_VARIABLE), "Postgres"


def _erase(connection: sql.Connection, name: str, mentions: Mentions) -> int:
    table = sql.table(name, sql.column("id"), text := sql.column(_COLUMNS[name], sql.Text))
    suspects = sql.select(table).where(text.contains(mentions.plain_part, autoescape=True))
    count = 0
    for number, stored in connection.execute(suspects).all():
        if (redacted := mentions.redacted(record := json.loads(stored))) != record:
            edit = sql.update(table).where(table.c.id == number)
            connection.execute(edit.values({text: json.dumps(redacted)}))
            count += 1
    return count
