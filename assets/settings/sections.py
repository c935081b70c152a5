"""The tables within `datasets/NAME.toml`, each checked by itself."""

from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from ...models.errors import unknown
from .toml import Table

Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Share = Annotated[float, Field(ge=0, allow_inf_nan=False)]

Kind = Literal["text", "category", "tags", "number", "ignore"]
# A row for each event, under a header or in numbered columns; or a user and their items on a line.
Layout = Literal["table", "headerless", "lists"]

# The splits that need no order.
DEALT = ("random", "cold-items", "cold-users")
# The role of a behaviour's 0/1 column is this, and its name.
FLAG = "behaviours."


def _listed(given: object) -> object:
    names = given if isinstance(given, list | tuple) else [given]
    return [str(name) if type(name) is int else name for name in names]


def _folded(name: str) -> str:
    return name.strip().lower()


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], Field(min_length=1, max_length=1000), BeforeValidator(_listed)]
Labels = Annotated[
    list[Annotated[Name, AfterValidator(_folded)]], Field(max_length=1000), BeforeValidator(_listed)
]


def _require_distinct(names: list[str]) -> None:
    if twice := [name for number, name in enumerate(names) if name in names[:number]]:
        raise ValueError(f"{twice[0]!r} is named twice.")


class Columns(Table):
    """Which of the files' columns hold what. Letter case and outer spaces do not matter."""

    user: str
    item: str
    time: str | None = None
    date: str | None = None
    utc_offset: str | None = None
    order: str | None = None
    latitude: str | None = None
    longitude: str | None = None
    category: str | None = None
    domain: str | None = None
    behaviour: str | None = None
    behaviours: Names | None = None
    split: str | None = None
    rating: str | None = None

    @field_validator("*", mode="before")
    @classmethod
    def _numbers_as_names(cls, given: object) -> object:
        return str(given) if type(given) is int else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.date or self.utc_offset) and not self.time:
            raise ValueError("date and utc_offset go with time.")
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both latitude and longitude, or neither.")
        names = [name for name in (self.user, self.item, self.time, self.order) if name is not None]
        if len({name.strip().casefold() for name in names}) < len(names):
            raise ValueError("user, item, time and order must be different columns.")
        if self.behaviour and self.behaviours:
            raise ValueError("give behaviour, a column of names, or behaviours, 0/1 columns.")
        _require_distinct([_folded(name) for name in self.behaviours or ()])
        return self

    def named(self) -> dict[str, str]:
        """Role → column, for the roles that are filled."""
        return self.model_dump(exclude_none=True, exclude={"behaviours"}) | self.flags()

    def flags(self) -> dict[str, str]:
        """Role → column, for the behaviours' 0/1 columns."""
        return {FLAG + _folded(name): name for name in self.behaviours or ()}


class Time(Table):
    """`zone` reads times that carry none, and gives the local hour. `format` is a strftime
    pattern, `epoch` or `epoch-ms`; without it the usual spellings are recognised."""

    zone: str = "UTC"
    format: str | None = None

    @field_validator("zone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        zones = {name.casefold(): name for name in available_timezones()} if zone != "UTC" else {}
        if zones and zone.casefold() not in zones:
            raise ValueError(f"{zone!r} is not a zone's IANA name, such as America/New_York.")
        return zones.get(zone.casefold(), zone)

    @field_validator("format")
    @classmethod
    def _known_format(cls, format: str | None) -> str | None:
        if format and "%" not in format and format not in ("epoch", "epoch-ms"):
            raise unknown("format", format, ["epoch", "epoch-ms", "%d/%m/%Y %H:%M"])
        return format


class Domains(Table):
    """The domain to recommend in, and the one to learn from besides: by default, all the rest.

    Each is one or more values of the domain column, categories or file names, as `by` says.
    """

    target: Names
    source: Names | None = None
    by: Literal["column", "category", "file"] = "column"


class Behaviours(Table):
    """What a recommendation is for, and what is only read. Each list runs from weak to strong.

    A list that is left out takes all the behaviours that the others do not name.
    """

    target: Annotated[Labels, Field(min_length=1)] | None = None
    auxiliary: Labels | None = None
    ignore: Labels = []
    merge_minutes: Share = 0

    @model_validator(mode="after")
    def _apart(self) -> Self:
        _require_distinct([*self.named(), *self.ignore])
        return self

    @property
    def is_complete(self) -> bool:
        return self.target is not None and self.auxiliary is not None

    def named(self) -> list[str]:
        return [*(self.auxiliary or ()), *(self.target or ())]

    def among(self, flags: list[str]) -> Self:
        """Completed from the names of 0/1 columns. If none is named, the first is auxiliary."""
        for name in (*self.named(), *self.ignore):
            if name not in flags:
                raise ValueError(f"behaviours: {unknown('behaviour column', name, flags)}")
        rest = [name for name in flags if name not in (*self.named(), *self.ignore)]
        if rest and self.is_complete:
            raise ValueError(f"behaviours: name {rest[0]!r} as target, auxiliary or ignore.")
        auxiliary = self.auxiliary
        if auxiliary is None:
            auxiliary = rest if self.target else rest[:-1][:1]
        target = self.target or [name for name in rest if name not in auxiliary]
        if not target:
            raise ValueError("behaviours: none is left to be a target.")
        return self.model_copy(update={"auxiliary": auxiliary, "target": target})


class Content(Table):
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
    kinds: dict[str, Kind] = {}
    width: Annotated[int, Field(ge=1, le=4096)] = 300


class Filter(Table):
    core: Count = 5
    user_core: Count | None = None
    item_core: Count | None = None
    min_length: Count | None = None
    min_targets: Count | None = None
    min_rating: Annotated[float, Field(allow_inf_nan=False)] | None = None
    ignore_items: Names | None = None
    count: Literal["events", "distinct"] = "events"


class PartLabels(Table):
    """What the split column calls each part."""

    train: Labels = ["train", "training"]
    valid: Labels = ["valid", "val", "validation", "dev"]
    test: Labels = ["test", "testing"]
    history: Labels = ["history", "between", "between_val_test"]

    @model_validator(mode="after")
    def _apart(self) -> Self:
        _require_distinct([label for _, labels in self for label in labels])
        return self

    def parts(self) -> dict[str, str]:
        """Label → part."""
        return {label: part for part, labels in self for label in labels}


class Split(Table):
    method: Literal[
        "per-user", "global-time", "leave-one-out", "column", "random", "cold-items", "cold-users"
    ] = "per-user"
    ratios: tuple[Share, Share, Share] = (8, 1, 1)
    labels: PartLabels | None = None
    seed: Count = 0

    @field_validator("ratios")
    @classmethod
    def _train_and_test(cls, ratios: tuple[float, float, float]) -> tuple[float, float, float]:
        if not (ratios[0] and ratios[2]):
            raise ValueError("the training and the test share must both be above 0.")
        return ratios
