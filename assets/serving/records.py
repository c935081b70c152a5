"""Adds single events to a history: live ones, and those of a request. It builds no table.

An event becomes what a run would make of it, so the lists do not change when a run stores it.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ...models import SettingError
from ..live import AFTER_THE_FILES, EventError, LiveEvent
from ..settings import DatasetSettings
from ..store import IdMap
from .engine import Engine
from .errors import RequestError
from .histories import EVENT, NO_TIME, Events, joined
from .items import Items
from .moments import SECOND, clock_shifts, has_own_clocks, hour_of_week

Record = Mapping[str, Any]
Row = tuple[int, float, int, int, int, bool]  # the fields of `EVENT`

_AFTER_ALL = 1.5 * AFTER_THE_FILES  # an order that no stored or live event reaches


def with_records(
    engine: Engine, earlier: Events, records: Sequence[Record]
) -> tuple[Events, list[str]]:
    """One user's `earlier` events with their `records`, and the ids that the model does not know.

    Records that have neither a time nor an order follow the earlier events, as they are listed.
    """
    settings, rows, lost = engine.settings, list[Row](), []
    reader = EventReader(engine.items, engine.known.id_map, settings, has_own_clocks(settings))
    for number, record in enumerate(records):
        try:
            event = LiveEvent.parse({**record, "user_id": "-"}, settings.time.zone)
            if (item := reader.item(event)) is None:
                lost.append(event.item_id)
            elif row := reader.row(event, item, earlier, _AFTER_ALL + number):
                rows.append(row)
        except EventError as error:
            field = error.field or "item_id"
            raise RequestError(f"An event's {field} {error.problem}", number, field) from None
    return joined(earlier, np.array(rows, EVENT), settings), lost


@dataclass(frozen=True)
class EventReader:
    """`own_clocks` tells whether an event's offset from UTC gives its local hour."""

    items: Items
    id_map: IdMap
    settings: DatasetSettings
    own_clocks: bool

    def with_live(self, earlier: Events, events: Sequence[LiveEvent]) -> Events:
        """One user's `earlier` events, with those live ones that the model can read."""
        rows, stored = list[Row](), earlier[~earlier["sent"]]
        # The app may have exported an event to the files too, without the parts of a second.
        held = set(zip(stored["item"].tolist(), (stored["time"] // SECOND).tolist(), strict=True))
        is_plain = self.settings.columns.time and self.id_map.behaviours is None
        for event in events:
            with suppress(EventError):  # it was accepted under other settings than the model's
                item = self.item(event)
                row = None if item is None else self.row(event, item, earlier, 0)
                if row and not (is_plain and (item, row[0] // SECOND) in held):
                    rows.append(row)
        return joined(earlier, np.array(rows, EVENT), self.settings)

    def item(self, event: LiveEvent) -> int | None:
        numbers = self.items.numbers(event.item_id)
        if event.domain and "domain" in self.items.table:
            numbers = [n for n in numbers if self.items.row(n)["domain"].lower() == event.domain]
        if len(numbers) > 1:
            raise EventError("domain", "is missing, and both domains have an item with this id.")
        return numbers[0] if numbers else None

    def row(self, event: LiveEvent, item: int, earlier: Events, turn: float) -> Row | None:
        """None if training would leave the event out. `turn` orders one that has no time."""
        settings, time, hour, bits = self.settings, NO_TIME, 0, 0
        if settings.columns.time:
            if event.timestamp is None:
                raise EventError("timestamp", "is missing.")
            time = event.timestamp
            hour = hour_of_week(time + self._clock_shift(time, event.utc_offset, item, earlier))
        if self.id_map.behaviours is not None and not (bits := self._behaviours(event)):
            return None
        least = settings.filter.min_rating
        if least is not None and event.rating is not None and event.rating < least:
            return None
        order = 0.0
        if settings.columns.order and event.order is not None:
            order = event.order
        elif settings.columns.order or settings.row_order:
            order = turn if event.timestamp is None else AFTER_THE_FILES + event.timestamp // 1000
        return time, order, item, bits, hour, True

    def _clock_shift(self, time: int, minutes: int | None, item: int, earlier: Events) -> int:
        """The event's own offset from UTC, or else its place's, its user's or the dataset's."""
        settings, zone = self.settings, None
        has_own = self.own_clocks and not settings.hour_follows_position
        if has_own and minutes is not None:
            return minutes * 60 * SECOND
        if settings.hour_follows_position or (has_own and _is_off_utc(earlier, settings)):
            zone = self._zone_at(item)
        if zone is None and has_own and len(earlier):
            return int(clock_shifts(earlier[-1:])[0])
        offset = datetime.fromtimestamp(
            time // SECOND, zone or ZoneInfo(settings.time.zone)
        ).utcoffset()
        return int(offset.total_seconds()) * SECOND if offset else 0

    def _zone_at(self, item: int) -> ZoneInfo | None:
        from tzfpy import get_tz  # few datasets need the zones' borders

        if self.items.degrees is None:
            return None
        latitude, longitude = self.items.degrees[item].tolist()
        name = abs(latitude) + abs(longitude) > 0 and get_tz(longitude, latitude)
        return ZoneInfo(name) if name else None

    def _behaviours(self, event: LiveEvent) -> int:
        if event.behaviour is None:
            raise EventError("behaviour", "is missing, and every event of this dataset has one.")
        kinds = self.settings.behaviour_kinds
        counted = [name for name in event.behaviour if not kinds or name not in kinds.ignore]
        try:
            return self.id_map.request(counted)
        except SettingError:
            known = ", ".join(self.id_map.behaviour_names())
            raise EventError("behaviour", f"should be one or more of {known}.") from None


def _is_off_utc(earlier: Events, settings: DatasetSettings) -> bool:
    """Whether a time in UTC should be taken to hide a local one."""
    return bool(settings.columns.utc_offset or clock_shifts(earlier[-1:]).any())
