"""One live event, and the checks that it passes whatever the dataset."""

import hashlib
import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any, NamedTuple, Self
from zoneinfo import ZoneInfo

from ...models import NextstopError

MAX_TEXT = 1000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXACT = 2**53
# Every zone is a multiple of 15 minutes from UTC, so hours such as -4 are not taken for minutes.
_OFFSETS = range(-900, 901, 15)
_OFFSET = re.compile(r"([+-])(\d\d):?([0-5]\d)", re.ASCII)
_UNIX_TIME = re.compile(r"\d{9,19}(\.\d+)?", re.ASCII)
_SURROGATE = re.compile("[\ud800-\udfff]")
_A_TIME = "should be a time from 1900 to 2200, such as 2012-04-03T18:00:09-04:00 or 1333490409."


class EventError(NextstopError, ValueError):
    """An event that is refused. The message holds no value that was sent, so it may be logged.

    Attributes:
        index: The event's place in its batch, from 0.
        field: The field at fault, or None if it is the event as a whole.
        problem: The rest of the message.
    """

    def __init__(self, field: str | None, problem: str, index: int = 0) -> None:
        super().__init__(field, problem, index)
        self.field, self.problem, self.index = field, problem, index

    def __str__(self) -> str:
        return f"events[{self.index}]{f'.{self.field}' if self.field else ''} {self.problem}"


class LiveEvent(NamedTuple):
    """An event as the log keeps it. Callers send objects with these fields.

    Attributes:
        user_id, item_id: Text, which is trimmed as in a file. A whole number is taken as text.
        timestamp: Microseconds since 1970. It is sent as ISO 8601, or as a Unix time.
        utc_offset: Minutes east of UTC. It is sent as such, as +09:00, or within the timestamp.
        behaviour: Sorted names in lower case. It is sent as one name or a list of them.
    """

    user_id: str
    item_id: str
    timestamp: int | None = None
    utc_offset: int | None = None
    latitude: float | None = None
    longitude: float | None = None
    category: str | None = None
    domain: str | None = None
    behaviour: tuple[str, ...] | None = None
    rating: float | None = None
    order: float | None = None

    @classmethod
    def parse(cls, sent: object, zone: str) -> Self:
        """Check what a caller sent. A time without an offset is on the clock of `zone`."""
        if not isinstance(sent, Mapping):
            raise EventError(None, "should be an object with user_id, item_id and timestamp.")
        for name in sent.keys() - set(cls._fields):
            shown = str(name)[:60].encode(errors="replace").decode()
            raise EventError(shown, f"is unknown. The fields are {', '.join(cls._fields)}.")
        given = {name: value for name, value in sent.items() if value is not None}
        for name in ("user_id", "item_id"):
            if name not in given:
                raise EventError(name, "is missing.")
        for name, other in (("latitude", "longitude"), ("longitude", "latitude")):
            if other in given and name not in given:
                raise EventError(name, f"is missing, and goes with {other}.")
        values = {n: _PARSERS[n](n, value) for n, value in given.items() if n != "timestamp"}
        if "timestamp" in given:
            values |= _clock(given["timestamp"], values.get("utc_offset"), zone)
        return cls(**values)

    @classmethod
    def from_json(cls, text: str) -> Self:
        values = json.loads(text)
        if "behaviour" in values:
            values["behaviour"] = tuple(values["behaviour"])
        return cls(**values)

    def to_json(self) -> str:
        values = {name: value for name, value in self._asdict().items() if value is not None}
        return json.dumps(values, ensure_ascii=False, separators=(",", ":"))

    @property
    def key(self) -> str:
        """Equal for an event that is sent again, even if its time is written in another way."""
        what = (self.user_id, self.item_id, self.timestamp, self.domain, self.behaviour, self.order)
        return hashlib.blake2b(json.dumps(what).encode(), digest_size=16).hexdigest()


def _text(name: str, value: object) -> str:
    if isinstance(value, int) and not isinstance(value, bool) and value.bit_length() <= 256:
        return str(value)
    if not isinstance(value, str) or _SURROGATE.search(value):
        raise EventError(name, "should be text, or a whole number.")
    if not 0 < len(text := value.strip()) <= MAX_TEXT:
        raise EventError(name, f"should have 1 to {MAX_TEXT:,} characters, besides outer spaces.")
    return text


def _number_within(limit: int) -> Callable[[str, object], float]:
    def number(name: str, value: object) -> float:
        if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) <= limit:
            raise EventError(name, f"should be a number from -{limit:,} to {limit:,}.")
        return float(value)

    return number


def _names(name: str, value: object) -> tuple[str, ...]:
    listed = value if isinstance(value, list | tuple) else [value]
    if not listed:
        raise EventError(name, "should be a name, or a list with at least one.")
    return tuple(sorted({_text(name, each).lower() for each in listed}))


def _offset(name: str, value: object) -> int:
    if isinstance(value, str) and (written := _OFFSET.fullmatch(value.strip())):
        value = int(f"{written[1]}1") * (60 * int(written[2]) + int(written[3]))
    if isinstance(value, int | float) and not isinstance(value, bool) and value in _OFFSETS:
        return int(value)
    raise EventError(name, "should be minutes east of UTC, such as -240, or text such as +09:00.")


def _clock(sent: object, offset: int | None, zone: str) -> dict[str, int | None]:
    """The `timestamp` and the `utc_offset`. A time in UTC says nothing of the local clock."""
    time = _time(sent)
    if written := time.utcoffset():
        offset = round(written / timedelta(minutes=1)) if offset is None else offset
    elif time.tzinfo is None:
        clock: tzinfo = ZoneInfo(zone) if offset is None else timezone(timedelta(minutes=offset))
        time = time.replace(tzinfo=clock)
    return {"timestamp": (time - _EPOCH) // timedelta(microseconds=1), "utc_offset": offset}


def _time(sent: object) -> datetime:
    with suppress(ValueError, OverflowError):
        if isinstance(sent, str):
            text = sent.strip().upper()
            sent = float(text) if _UNIX_TIME.fullmatch(text) else datetime.fromisoformat(text)
        if isinstance(sent, int | float) and not isinstance(sent, bool):
            # Seconds pass 1e11 in the year 5138, so larger numbers are in a finer unit.
            finer = sum(abs(sent) > bound for bound in (1e11, 1e14, 1e17))
            sent = _EPOCH + timedelta(microseconds=sent * 1_000_000 / 1000**finer)
        if isinstance(sent, datetime) and 1900 <= sent.year <= 2200:
            return sent
    raise EventError("timestamp", _A_TIME)


_PARSERS: dict[str, Callable[[str, object], Any]] = {
    "user_id": _text,
    "item_id": _text,
    "utc_offset": _offset,
    "latitude": _number_within(90),
    "longitude": _number_within(180),
    "category": _text,
    "domain": lambda name, value: _text(name, value).lower(),
    "behaviour": _names,
    "rating": _number_within(_EXACT),
    "order": _number_within(_EXACT),
}
