"""The tables within `datasets/NAME.toml`, each checked by itself."""

from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache
from math import inf
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import AfterValidator

from ...models import bounded
from ...models.core import Config, unknown
from .types import MOST, NOT_EMPTY, Column, Labels, Name, Names, label

Kind = Literal["text", "category", "tags", "number", "ignore"]
# A row for each event, under a header or in numbered columns; or a user and their items on a line.
Layout = Literal["table", "headerless", "lists"]

# The splits that assign pairs, items or users to parts at random, and so need no order.
RANDOM_SPLITS = ("random", "cold-items", "cold-users")
# The roles of the columns that complete a column of years.
TIME_PARTS = ("month", "day", "hour", "minute", "second")
# The role of a behaviour's 0/1 column is this prefix, followed by the behaviour's name.
FLAG = "behaviours."


def _require_distinct(names: list[str]) -> None:
    if twice := [name for number, name in enumerate(names) if name in names[:number]]:
        raise ValueError(f"{twice[0]!r} is named twice.")


@dataclass(frozen=True, kw_only=True)
class Columns(Config):
    """Which of the files' columns hold what. Letter case and outer spaces do not matter.

    Attributes:
        date: Holds the date, where `time` holds only the time of day.
        month: With `day`, completes the year that `date`, or else `time`, holds.
        latitude: If `longitude` names the same column, that holds points such as `POINT(-74 40.7)`.
    """

    user: Column
    item: Column
    time: Column | None = None
    date: Column | None = None
    month: Column | None = None
    day: Column | None = None
    hour: Column | None = None
    minute: Column | None = None
    second: Column | None = None
    utc_offset: Column | None = None
    order: Column | None = None
    latitude: Column | None = None
    longitude: Column | None = None
    category: Column | None = None
    domain: Column | None = None
    behaviour: Column | None = None
    behaviours: Names | None = None
    split: Column | None = None
    rating: Column | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.date or self.utc_offset) and not self.time:
            raise ValueError("date and utc_offset go with time.")
        parts = [role for role in TIME_PARTS if getattr(self, role)]
        if parts and not (self.time and self.day and parts == list(TIME_PARTS[: len(parts)])):
            raise ValueError(
                "time may name a column of years, which goes with month and day, and then perhaps "
                "with hour, minute and second."
            )
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both latitude and longitude, or neither.")
        names = [name for name in (self.user, self.item, self.time, self.order) if name is not None]
        if len({name.strip().casefold() for name in names}) < len(names):
            raise ValueError("user, item, time and order must be different columns.")
        if self.behaviour and self.behaviours:
            raise ValueError("give behaviour, a column of names, or behaviours, 0/1 columns.")
        _require_distinct([label(name) for name in self.behaviours or ()])

    def named(self) -> dict[str, str]:
        """Map each role that is set, such as `user`, to its column."""
        return {role: c for role, c in self.table().items() if role != "behaviours"} | self.flags()

    def flags(self) -> dict[str, str]:
        """Map the role of each behaviour's 0/1 column to that column."""
        return {FLAG + label(name): name for name in self.behaviours or ()}


@cache
def zone_names() -> dict[str, str]:
    """The IANA names of all time zones, keyed by their lower case."""
    return {name.casefold(): name for name in available_timezones() - {"localtime", "Factory"}}


def _known_zone(zone: str) -> str:
    zones = zone_names() if zone != "UTC" else {}
    if zones and zone.casefold() not in zones:
        raise ValueError(f"{zone!r} is not a zone's IANA name, such as America/New_York.")
    return zones.get(zone.casefold(), zone)


@dataclass(frozen=True, kw_only=True)
class Time(Config):
    """How times are read.

    Attributes:
        zone: The zone of times that carry none, and of the local hour.
        format: A strftime pattern, `epoch` or `epoch-ms`. By default it is recognised.
        day_first: Whether 03/04/2012 is in April.
        zone_by_position: Take each local hour from the zone in which the event lies.
    """

    zone: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    format: str | None = None
    day_first: bool | None = None
    zone_by_position: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format and "%" not in self.format and self.format not in ("epoch", "epoch-ms"):
            raise unknown("format", self.format, ["epoch", "epoch-ms", "%d/%m/%Y %H:%M"])


@dataclass(frozen=True, kw_only=True)
class Domains(Config):
    """The domain to recommend in, and the one to learn from besides: by default, all the rest.

    Each is one or more values of the domain column, categories or file names, as `by` says.
    """

    target: Names
    source: Names | None = None
    by: Literal["column", "category", "file"] = "column"


@dataclass(frozen=True, kw_only=True)
class Behaviours(Config):
    """The behaviours to recommend for, and those that are only input, each from weak to strong.

    A list that is left out takes all the behaviours that the others do not name.
    """

    target: Annotated[Labels, NOT_EMPTY] | None = None
    auxiliary: Labels | None = None
    ignore: Labels = ()
    merge_minutes: float = bounded(0.0, 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_distinct([*self.named(), *self.ignore])

    @property
    def is_complete(self) -> bool:
        return self.target is not None and self.auxiliary is not None

    def named(self) -> list[str]:
        return [*(self.auxiliary or ()), *(self.target or ())]

    def among(self, flags: list[str]) -> Self:
        """Fill in the lists from the 0/1 columns `flags`. By default the first is auxiliary."""
        for name in (*self.named(), *self.ignore):
            if name not in flags:
                raise ValueError(f"behaviours: {unknown('behaviour column', name, flags)}")
        rest = tuple(name for name in flags if name not in (*self.named(), *self.ignore))
        if rest and self.is_complete:
            raise ValueError(f"behaviours: name {rest[0]!r} as target, auxiliary or ignore.")
        auxiliary = self.auxiliary
        if auxiliary is None:
            auxiliary = rest if self.target else rest[:-1][:1]
        target = self.target or tuple(name for name in rest if name not in auxiliary)
        if not target:
            raise ValueError("behaviours: none is left to be a target.")
        return replace(self, auxiliary=auxiliary, target=target)


@dataclass(frozen=True, kw_only=True)
class ContentSettings(Config):
    """Tables with a row for each item or user.

    Attributes:
        item_id: The column of `items` that holds the id, if it is not called as in the events.
        kinds: Column → how it is read, where the guess is wrong.
        width: The most features of an item or a user.
    """

    items: Name | None = None
    users: Name | None = None
    item_id: Name | None = None
    user_id: Name | None = None
    kinds: dict[str, Kind] = field(default_factory=dict)
    width: int = bounded(300, 1, 4096)


@dataclass(frozen=True, kw_only=True)
class Filter(Config):
    """Which events are kept.

    Attributes:
        repeat_minutes: An event is dropped if its user's last one was at the same item, and less
            than this long before.
        scope: Whether `all` rows count (the default), or `training` ones only.
    """

    core: int = bounded(5, 0, MOST)
    user_core: int | None = bounded(None, 0, MOST)
    item_core: int | None = bounded(None, 0, MOST)
    min_length: int | None = bounded(None, 0, MOST)
    min_targets: int | None = bounded(None, 0, MOST)
    min_rating: float | None = bounded(None, -MOST, MOST)
    ignore_items: Names | None = None
    ignore_users: Names | None = None
    repeat_minutes: float | None = bounded(None, 0, MOST)
    count: Literal["events", "distinct"] = "events"
    scope: Literal["all", "training"] | None = None


@dataclass(frozen=True, kw_only=True)
class ChampionSettings(Config):
    """How a run chooses the model that serves, and when it keeps the present one instead.

    Attributes:
        among: The experiments that may be chosen. By default, all that have fresh results.
        lead_minutes: A model on the track `time` is chosen only if it was scored at this lead.
        events: How many of the newest validation events a challenger is checked on, at most.
        max_shrink: The share of its events that the data may have lost since the champion's.
        max_shift: The share of the champion's users that may be gone, and likewise the share of
            the events that may have moved to other items.
    """

    among: Names | None = None
    lead_minutes: int = bounded(0, 0, MOST)
    events: int = bounded(20_000, 1, MOST)
    max_shrink: float = bounded(0.2, 0, 1)
    max_shift: float = bounded(0.5, 0, 1)


@dataclass(frozen=True, kw_only=True)
class PartLabels(Config):
    """What the split column calls each part."""

    train: Labels = ("train", "training")
    valid: Labels = ("valid", "val", "validation", "dev")
    test: Labels = ("test", "testing")
    history: Labels = ("history", "between", "between_val_test")

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_distinct([each for labels in self.table().values() for each in labels])

    def parts(self) -> dict[str, str]:
        """Map each label to its part."""
        return {each: part for part, labels in self.table().items() for each in labels}


@dataclass(frozen=True, kw_only=True)
class Split(Config):
    """How events are split. `auto` means `per-user`, or `random` for a log without an order.

    Attributes:
        gap_hours: Under `sessions`, a longer gap ends a session. By default 24.
        min_session: Under `sessions`, the fewest events of a session that is kept. By default 3.
    """

    method: Literal[
        "auto",
        "per-user",
        "global-time",
        "leave-one-out",
        "column",
        "sessions",
        "random",
        "cold-items",
        "cold-users",
    ] = "auto"
    ratios: tuple[float, float, float] = (8, 1, 1)
    labels: PartLabels | None = None
    seed: int = bounded(0, 0, MOST)
    gap_hours: float | None = bounded(None, 0, 1_000_000)
    min_session: int | None = bounded(None, 1, MOST)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all(0 <= ratio < inf for ratio in self.ratios):
            raise ValueError("ratios must be numbers of 0 or more.")
        if not (self.ratios[0] and self.ratios[2]):
            raise ValueError("in ratios, the training and the test share must both be above 0.")
        if self.method != "sessions" and (self.gap_hours, self.min_session) != (None, None):
            raise ValueError('gap_hours and min_session are for the method "sessions".')

    @property
    def cuts_all_at_once(self) -> bool:
        """Whether every user is cut at the same two instants."""
        return self.method in ("global-time", "sessions")

    @property
    def longest_gap(self) -> timedelta:
        return timedelta(hours=24 if self.gap_hours is None else self.gap_hours)

    @property
    def least_session(self) -> int:
        return self.min_session or 3
