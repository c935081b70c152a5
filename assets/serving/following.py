"""A dataset's stored events as histories, which follow its log of live events."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Lock

import polars as pl

from ...models.data import release
from ..live import EventLog, LiveEvent, LiveRows
from ..settings import DatasetSettings
from ..sources import PLACE, hour_of_week, in_batches
from ..stages import UserBatches
from ..store import IdMap, Result
from .histories import NO_EVENTS, Events, histories_of
from .items import Items
from .moments import has_own_clocks
from .records import EventReader
from .supplied import in_domains_of

EVENTS = "events"


class Follower:
    """Needs none of its files once it is made.

    Args:
        stored: A `raw_events` or an export. Without one there are only the live events.
        users: Whose stored events to take, if not everyone's.

    Attributes:
        histories: An array in it is replaced and never changed, so one thread may look a user up
            while another calls `catch_up`. To go through all users, make a `list` of them first.
    """

    def __init__(
        self,
        stored: Result | None,
        id_map: IdMap,
        items: Items,
        settings: DatasetSettings,
        users: Collection[str] | None = None,
    ) -> None:
        self._facts, self._cursors, self._lock = (
            stored.facts if stored else {},
            dict[str, int](),
            Lock(),
        )
        self.histories, own_clocks = dict[str, Events](), has_own_clocks(settings)
        if stored:
            with stored.reading(EVENTS) as events:
                rows = events.drop(PLACE)
                if own_clocks and not settings.columns.utc_offset:
                    own_clocks = _had_offsets(rows)
                batches = (in_domains_of(id_map, batch) for batch in _by_user(rows, users))
                self.histories = histories_of(batches, id_map, settings)
        self._any_stored = next(iter(self.histories.values()), NO_EVENTS)
        self._reader = EventReader(items, id_map, settings, own_clocks)

    def release(self) -> None:
        """Give back the memory of the stored histories that have been read, if they are mapped."""
        release(self._any_stored)

    def catch_up(self, log: EventLog) -> None:
        """Take in all that `log` has gained. An event that is stored too counts once."""
        with self._lock:
            changes = log.since(self._cursors.get(log.id, log.cursor_of(self._facts)))
            by_user = defaultdict[str, list[LiveEvent]](list)
            for event in changes.events:
                by_user[event.user_id].append(event)
            for user, events in by_user.items():
                earlier = self.histories.get(user, NO_EVENTS)
                self.histories[user] = self._reader.with_live(earlier, events)
            for user in list(self.histories) if changes.forgotten else ():
                if user in changes.forgotten:
                    del self.histories[user]
            self._cursors[log.id] = changes.cursor


def _had_offsets(rows: pl.LazyFrame) -> bool:
    """Whether the files' times had offsets from UTC of their own."""
    is_local = pl.col("hour_of_week").ne_missing(hour_of_week(pl.col("timestamp")))
    return bool(rows.select(is_local.any()).collect().item())


def _by_user(rows: pl.LazyFrame, users: Collection[str] | None) -> Iterator[pl.DataFrame]:
    """The rows of `users`, or of everyone in batches that each have all of a user's."""
    if users is not None:
        yield rows.filter(pl.col("user_id").is_in(list(users))).collect()
        return
    with TemporaryDirectory() as scratch:
        yield from UserBatches.of(rows, Path(scratch))


def all_rows(
    stored: Result, log: EventLog | None, settings: DatasetSettings
) -> Iterator[pl.DataFrame]:
    """The stored events and the live ones in batches, without those of forgotten users."""
    changes = log.since(log.cursor_of(stored.facts)) if log else None
    with stored.reading(EVENTS) as rows:
        live = [LiveRows(settings, rows).of(changes.events)] if changes and changes.events else []
        for batch in chain(in_batches(rows), live):
            yield changes.forgotten.left_out(batch) if changes else batch
