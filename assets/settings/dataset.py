"""`datasets/NAME.toml`."""

import codecs
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from ...models.config import Need
from ...models.data import HeldOut
from ...models.errors import unknown
from .toml import Table

Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Share = Annotated[float, Field(ge=0, allow_inf_nan=False)]

Kind = Literal["text", "category", "tags", "number", "ignore"]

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
    order: str | None = None
    latitude: str | None = None
    longitude: str | None = None
    category: str | None = None
    domain: str | None = None
    behaviour: str | None = None
    behaviours: Names | None = None
    split: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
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


class DatasetSettings(Table):
    files: Annotated[list[str], Field(min_length=1)]
    encoding: str = "utf-8-sig"
    simulated: bool = False
    experiments: list[str] | None = None
    repeats: bool | None = None
    top_k: Annotated[int, Field(ge=1, le=10_000)] = 10
    row_order: bool = False
    columns: Columns
    domains: Domains | None = None
    behaviours: Behaviours | None = None
    content: Content | None = None
    time: Time = Time()
    filter: Filter = Filter()
    split: Split = Field(Split(), validate_default=True)

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding, such as cp1252.") from None
        return codecs.lookup(encoding).name

    @field_validator("split")
    @classmethod
    def _random_without_order(cls, split: Split, given: ValidationInfo) -> Split:
        columns = given.data.get("columns")
        ordered = not columns or columns.time or columns.order or given.data.get("row_order")
        chosen = ordered or "method" in split.model_fields_set
        return split if chosen else split.model_copy(update={"method": "random"})

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        columns = self.columns
        if self.row_order and (columns.time or columns.order):
            raise ValueError("row_order is for a log without columns.time and columns.order.")
        if not (self.is_ordered or self.split.method in DEALT):
            raise ValueError(
                f"the split {self.split.method} needs columns.time, columns.order, or row_order = "
                'true. Without any, take split.method = "random".'
            )
        if self.split.method in DEALT and (self.domains or columns.behaviour or columns.behaviours):
            raise ValueError(
                f"the split {self.split.method} is for one domain without behaviours. Those need "
                "an order, and a split that keeps it."
            )
        if self.content and self.domains:
            raise ValueError("content is for one domain.")
        if self.split.method == "global-time" and not columns.time:
            raise ValueError("the split global-time needs columns.time.")
        if self.split.method == "column" and not columns.split:
            raise ValueError('split.method = "column" needs columns.split.')
        return self

    @model_validator(mode="after")
    def _behaved(self) -> Self:
        kinds = self.behaviour_kinds
        if kinds is None:
            if self.behaviours or self.filter.min_targets:
                raise ValueError("behaviours need columns.behaviour or columns.behaviours.")
        elif kinds.target is None and kinds.auxiliary is None:
            raise ValueError("columns.behaviour needs behaviours.target, such as purchase.")
        elif kinds.merge_minutes and not self.columns.time:
            raise ValueError("behaviours.merge_minutes needs columns.time.")
        return self

    @model_validator(mode="after")
    def _divided(self) -> Self:
        by = self.domains.by if self.domains else None
        if self.columns.domain and by != "column":
            raise ValueError('columns.domain needs domains.target, with domains.by = "column".')
        if by == "column" and not self.columns.domain:
            raise ValueError('domains needs columns.domain, or domains.by = "category" or "file".')
        if by == "category" and not self.columns.category:
            raise ValueError('domains.by = "category" needs columns.category.')
        if by == "file" and self.row_order:
            raise ValueError("the order of their rows cannot merge two domains' files.")
        return self

    @property
    def behaviour_kinds(self) -> Behaviours | None:
        """`behaviours` with all that the columns tell, or None for a log without any."""
        kinds = self.behaviours or Behaviours()
        if flags := self.columns.flags():
            return kinds.among([role.removeprefix(FLAG) for role in flags])
        return kinds if self.columns.behaviour else None

    @property
    def part_labels(self) -> dict[str, str] | None:
        """Label → part, if the files' own split is used."""
        own = self.split.method == "column"
        return (self.split.labels or PartLabels()).parts() if own else None

    def read_columns(self) -> dict[str, str]:
        """Role → column, for those that are read."""
        return {r: c for r, c in self.columns.named().items() if r != "split" or self.part_labels}

    @property
    def is_ordered(self) -> bool:
        return bool(self.columns.time or self.columns.order or self.row_order)

    @property
    def held_out(self) -> HeldOut:
        method = self.split.method
        if method == "cold-items" or method == "cold-users":
            return method
        return "sets" if method == "random" else "events"

    @property
    def has_coordinates(self) -> bool:
        return self.columns.latitude is not None

    @property
    def allows_repeats(self) -> bool:
        return self.has_coordinates if self.repeats is None else self.repeats

    @property
    def min_length(self) -> int:
        usual = 100 if self.has_coordinates else 0
        return usual if self.filter.min_length is None else self.filter.min_length

    def spelt_out(self) -> dict[str, Any]:
        """The settings that were given, and the defaults that users most often change."""
        usual = {"files", "columns", "domains", "time", "filter", "split"}
        table = self.model_dump(exclude_unset=True) | self.model_dump(
            include=usual, exclude_none=True
        )
        table["filter"]["min_length"] = self.min_length
        if self.split.method not in DEALT:
            del table["split"]["seed"]
        if self.behaviour_kinds:
            table["behaviours"] = self.behaviour_kinds.model_dump(exclude_none=True)
        return table | {"experiments": self.experiment_names(), "repeats": self.allows_repeats}

    def offers(self) -> set[Need]:
        content = self.content or Content()
        described = content.items or content.users or self.columns.category or self.columns.latitude
        columns: dict[Need, object] = {
            "an order": self.is_ordered or None,
            "content": None if self.domains else described,
            "times": self.columns.time,
            "coordinates": self.columns.latitude,
            "categories": self.columns.category,
            "two domains": self.domains,
            "behaviours": self.behaviour_kinds,
        }
        return {need for need, column in columns.items() if column is not None}

    def experiment_names(self) -> list[str]:
        if self.experiments is not None:
            return list(dict.fromkeys(self.experiments))
        if self.held_out != "events":
            content = ["content-knn", "dropoutnet", "dropoutnet-plus"] * (
                "content" in self.offers()
            )
            return ["popular", "item-knn", "wmf", *content]
        personal = "most-visited" if self.allows_repeats else "item-knn"
        hard = "exhans" if self.domains else "dop" if self.has_coordinates else "dns"
        nearest = ["nearest-popular"] * self.has_coordinates
        trained = ["sasrec+uniform", f"sasrec+{hard}"]
        if self.behaviour_kinds and not self.domains:
            trained = ["sasrec+full", "sasrec-sets", "eidp"]
        return ["popular", personal, *nearest, "habit", *trained]
