"""Reads a history that is a list of dicts, shaped like live events, without the cost of a table."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ..live import EventError, LiveEvent
from .engine import Engine
from .errors import RequestError, in_field
from .histories import EVENT, NO_TIME, Events, joined
from .moments import SECOND, clock_shifts, has_own_clocks, hour_of_week

Record = Mapping[str, Any]


def with_records(
    engine: Engine, earlier: Events, records: Sequence[Record]
) -> tuple[Events, list[str]]:
    """One user's `earlier` events with their `records`, and the ids that the model does not know.

    Records that have neither a time nor an order follow the earlier events, as they are listed.
    """
    reader, rows, lost = _Reader(engine, earlier), [], []
    for number, record in enumerate(records):
        try:
            event = LiveEvent.parse({**record, "user_id": "-"}, engine.settings.time.zone)
            if (item := reader.item(event)) is None:
                lost.append(event.item_id)
            elif row := reader.row(event, item, number):
                rows.append(row)
        except EventError as error:
            field = error.field or "item_id"
            raise RequestError(f"An event's {field} {error.problem}", number, field) from None
        except RequestError as error:
            raise RequestError(str(error), number, *error.field) from None
    return joined(earlier, np.array(rows, EVENT), engine.settings), lost


class _Reader:
    def __init__(self, engine: Engine, earlier: Events) -> None:
        self.items, self.id_map, self.settings = engine.items, engine.known.id_map, engine.settings
        self.earlier, self.zone = earlier, ZoneInfo(engine.settings.time.zone)
        self.next_order = earlier["order"].max(initial=0) + 1

    def item(self, event: LiveEvent) -> int | None:
        numbers = self.items.numbers(event.item_id)
        if event.domain and "domain" in self.items.table:
            numbers = [n for n in numbers if self.items.row(n)["domain"].lower() == event.domain]
        if len(numbers) > 1:
            raise EventError("domain", "is missing, and both domains have an item with this id.")
        return numbers[0] if numbers else None

    def row(self, event: LiveEvent, item: int, number: int) -> tuple[object, ...] | None:
        """The fields of `EVENT`, or None for an event that training would leave out."""
        settings, time, hour, bits = self.settings, NO_TIME, 0, 0
        if settings.columns.time:
            if event.timestamp is None:
                raise EventError("timestamp", "is missing.")
            time = event.timestamp
            hour = hour_of_week(time + self._clock_shift(time, event.utc_offset, item))
        if self.id_map.behaviours is not None and not (bits := self._behaviours(event)):
            return None
        least = settings.filter.min_rating
        if least is not None and event.rating is not None and event.rating < least:
            return None
        order = event.order
        if order is None:
            has_order = settings.columns.order or not settings.columns.time
            order = self.next_order + number if has_order else 0
        return time, order, item, bits, hour, True

    def _clock_shift(self, time: int, minutes: int | None, item: int) -> int:
        """The event's own offset from UTC, or else its place's, its user's or the dataset's."""
        settings, zone = self.settings, None
        has_own = has_own_clocks(settings) and not settings.hour_follows_position
        if has_own and minutes is not None:
            return minutes * 60 * SECOND
        if settings.hour_follows_position or settings.columns.utc_offset:
            zone = self._zone_at(item)
        if zone is None and has_own and len(self.earlier):
            return int(clock_shifts(self.earlier[-1:])[0])
        offset = datetime.fromtimestamp(time // SECOND, zone or self.zone).utcoffset()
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
        with in_field("behaviour"):
            return self.id_map.request(
                [n for n in event.behaviour if not kinds or n not in kinds.ignore]
            )
