"""A dataset's stored events as histories, which follow its log of live events."""

from collections.abc import Collection
from functools import cached_property
from threading import Lock

import polars as pl

from ..live import EventLog, LiveRows
from ..settings import DatasetSettings
from ..store import IdMap, Result
from .histories import Histories
from .items import Items
from .supplied import in_domains_of

EVENTS = "events"


class Follower:
    """One thread may read `histories` while others call `catch_up`.

    Args:
        stored: A `raw_events` or an export. Without one there are only the live events.
        users: Whose stored events to take, if not everyone's.
    """

    def __init__(
        self,
        stored: Result | None,
        id_map: IdMap,
        items: Items,
        settings: DatasetSettings,
        users: Collection[str] | None = None,
    ) -> None:
        self._stored, self._id_map, self._items, self._settings = stored, id_map, items, settings
        self._cursors, self._lock = dict[str, int](), Lock()
        rows = self._table()
        if users is not None:
            rows = rows.filter(pl.col("user_id").is_in(list(users)))
        self.histories = Histories.of(in_domains_of(id_map, rows), id_map, settings)

    def prepare(self) -> None:
        """Read now what the first live event would wait for. A run may delete `stored` later."""
        _ = self._live_rows

    def catch_up(self, log: EventLog) -> None:
        """Take in all that `log` has gained. An event that is stored too counts once."""
        with self._lock:
            start = log.cursor_of(self._stored.facts) if self._stored else 0
            changes = log.since(self._cursors.get(log.id, start))
            if changes.events:
                rows = in_domains_of(self._id_map, self._live_rows.of(changes.events))
                ids = rows["item_id"].unique()
                among = [number for item in ids for number in self._items.numbers(item)]
                self.histories.add(rows.with_columns(sent=True), among)
            if changes.forgotten:
                for user in self.histories:
                    if user in changes.forgotten:
                        self.histories.forget(user)
            self._cursors[log.id] = changes.cursor

    def _table(self) -> pl.DataFrame:
        rows = self._stored.table(EVENTS) if self._stored else _no_rows(self._settings)
        return rows.drop("category")

    @cached_property
    def _live_rows(self) -> LiveRows:
        return LiveRows(self._settings, self._table())


def _no_rows(settings: DatasetSettings) -> pl.DataFrame:
    """An empty `raw_events`."""
    text = dict.fromkeys(("user_id", "item_id", "category", "domain"), pl.String())
    numbers = dict.fromkeys(("order", "latitude", "longitude"), pl.Float64())
    schema = pl.Schema({**text, **numbers, "timestamp": pl.Datetime("us", "UTC")})
    schema.update({"hour_of_week": pl.Int64(), "is_target": pl.Boolean()})
    if settings.columns.rating:
        schema["rating"] = pl.Float64()
    if settings.behaviour_kinds:
        schema.update({"behaviours": pl.List(pl.String), "has_target": pl.Boolean()})
    return schema.to_frame()


def all_rows(stored: Result, log: EventLog | None, settings: DatasetSettings) -> pl.DataFrame:
    """The stored events and the live ones as one table, without those of forgotten users."""
    rows = stored.table(EVENTS)
    if log is None:
        return rows
    changes = log.since(log.cursor_of(stored.facts))
    if changes.events:
        rows = pl.concat([rows, LiveRows(settings, rows).of(changes.events)])
    return changes.forgotten.left_out(rows)
