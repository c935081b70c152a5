"""The time of a request: how it is read, and which events lie before it."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
from dateutil import parser

from ...models import SettingError
from ...models.data import Ints
from ..settings import DatasetSettings
from .histories import Events

When = str | date | int | float

SECOND, HOUR = 1_000_000, 3_600_000_000  # in microseconds, like every time here
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_HOUR = 3 * 24  # 1970 began on a Thursday
_YEARS = range(1900, 2201)
_LONGEST = 100
_UNIX = re.compile(r"(?!(19|20)(\d{6}|\d{10}|\d{12})$)-?\d+(\.\d+)?$", re.ASCII)
# An address turns an unescaped + into a space, and dateutil reads UTC+2 as two hours west.
_LOST_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")
_NAMED_OFFSET = re.compile(r"(?i)(?:UTC|GMT) ?(?=[+-]\d)")
_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}


class Moment(NamedTuple):
    """When a request is made.

    Attributes:
        time: Microseconds since 1970, in UTC or, if `is_local`, on the user's own clock.
        is_now: Whether it is the present, so that no event can be later.
    """

    time: int
    is_local: bool = False
    is_now: bool = False

    @classmethod
    def of(cls, when: When, settings: DatasetSettings) -> Self:
        if not settings.columns.time:
            raise SettingError("This dataset has no times, so a request cannot have one.")
        if isinstance(when, str) and when.strip().lower() == "now":
            return cls(microseconds(datetime.now(UTC)), is_now=True)
        moment = read_time(when, settings)
        if moment.tzinfo is None and has_own_clocks(settings):
            return cls(microseconds(moment.replace(tzinfo=UTC)), is_local=True)
        zone = moment.tzinfo or ZoneInfo(settings.time.zone)
        return cls(microseconds(moment.replace(tzinfo=zone)))

    def cut(self, events: Events) -> tuple[Events, int]:
        """The events that are known at this moment, and the moment in UTC.

        An event at this very instant is known if the caller sent it. One from the dataset's files
        is not: it is the one that the evaluator would ask for.
        """
        if self.is_now or not len(events) or (not self.is_local and events["time"][-1] < self.time):
            return events, self.time
        shifts = clock_shifts(events) if self.is_local else np.zeros(len(events), np.int64)
        ahead = events["time"] + shifts - self.time
        known = np.logical_and.accumulate(ahead <= 0) & (ahead < events["sent"])
        last = np.flatnonzero(known)[-1] if known.any() else 0
        return events[known], self.time - int(shifts[last])


def has_own_clocks(settings: DatasetSettings) -> bool:
    """Whether events may carry their own local hours, so that no one zone gives them all."""
    own = settings.columns.utc_offset or settings.hour_follows_position
    return bool(own or settings.time.zone == "UTC")


def clock_shifts(events: Events) -> Ints:
    """How far each event's local clock is ahead of UTC, to the hour. Models read it so too."""
    hours = events["hour"] - events["time"] // HOUR - _EPOCH_HOUR
    return np.asarray(((hours + 84) % 168 - 84) * HOUR)


def hour_of_week(local_time: int) -> int:
    return (local_time // HOUR + _EPOCH_HOUR) % 168


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def read_time(when: When, settings: DatasetSettings) -> datetime:
    """One time, as people type it or as Python holds it. It has a zone only if one was given."""
    with suppress(ValueError, OverflowError):
        if (moment := _parsed(when, settings)).year in _YEARS:
            return moment
    raise SettingError(
        f"{str(when)[:_LONGEST]!r} is not clearly a time from {_YEARS[0]} to {_YEARS[-1]}. Write "
        "it like 2012-04-03 18:00, 2012-04-03T18:00:00-04:00, Friday 6pm or now."
    )


def _parsed(when: When, settings: DatasetSettings) -> datetime:
    if isinstance(when, date):
        return when if isinstance(when, datetime) else datetime.combine(when, time())
    if len(text := str(when).strip()) > _LONGEST:
        raise ValueError
    if _UNIX.match(text):
        if abs(seconds := float(text)) < 1e5 and isinstance(when, str):  # a year or an hour
            raise ValueError
        unit = 1000 ** sum(abs(seconds) > bound for bound in (1e11, 1e14, 1e17))
        return _EPOCH + timedelta(seconds=seconds / unit)
    text = _LOST_PLUS.sub(r"\1+\2", text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if "%" in (pattern := settings.time.format or ""):
        with suppress(ValueError, re.error):
            return datetime.strptime(text, pattern)
    return _typed(_NAMED_OFFSET.sub("", text), settings)


def _typed(text: str, settings: DatasetSettings) -> datetime:
    """Without a date it is today, and a weekday is the next such day."""
    day = datetime.combine(datetime.now(ZoneInfo(settings.time.zone)), time())
    first, _, rest = text.partition(" ")
    if first.lower() in _DAYS:
        day, text = day + timedelta(_DAYS[first.lower()]), rest or "00:00"
    order = False if re.match(r"\d{4}", text) else settings.time.day_first
    if order is None and re.match(r"\d+\.\d+\.\d", text):
        order = True
    readings: set[datetime] = {
        parser.parse(text, dayfirst=day_first, default=day, tzinfos=_known_zone)
        for day_first in ((False, True) if order is None else (order,))
    }
    if len(readings) > 1:  # such as 03/04/2012
        raise ValueError
    return readings.pop()


def _known_zone(name: str | None, seconds: int | None) -> tzinfo | int | None:
    """An abbreviation such as CST stands for several zones, so it is refused."""
    if name and seconds is None:
        raise ValueError
    return seconds
