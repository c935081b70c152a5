"""`datasets/NAME.toml`."""

import codecs
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from ...models.config import Need
from ...models.errors import unknown
from .toml import Table

Count = Annotated[int, Field(ge=0, le=2**31 - 1)]
Share = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Names = Annotated[list[Annotated[str, Field(min_length=1)]], Field(min_length=1, max_length=1000)]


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

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both latitude and longitude, or neither.")
        names = [name for name in (self.user, self.item, self.time, self.order) if name is not None]
        if len({name.strip().casefold() for name in names}) < len(names):
            raise ValueError("user, item, time and order must be different columns.")
        return self

    def named(self) -> dict[str, str]:
        """Role → column, for the roles that are filled."""
        return self.model_dump(exclude_none=True)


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

    @field_validator("target", "source", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        names = given if isinstance(given, list) else [given]
        return [str(name) if type(name) is int else name for name in names]


class Filter(Table):
    core: Count = 5
    user_core: Count | None = None
    item_core: Count | None = None
    min_length: Count | None = None
    count: Literal["events", "distinct"] = "events"


class Split(Table):
    method: Literal["per-user", "global-time", "leave-one-out"] = "per-user"
    ratios: tuple[Share, Share, Share] = (8, 1, 1)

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
    time: Time = Time()
    filter: Filter = Filter()
    split: Split = Split()

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding, such as cp1252.") from None
        return codecs.lookup(encoding).name

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        columns = self.columns
        if self.row_order and (columns.time or columns.order):
            raise ValueError("row_order is for a log without columns.time and columns.order.")
        if not (columns.time or columns.order or self.row_order):
            raise ValueError("give columns.time, columns.order, or row_order = true.")
        if self.split.method == "global-time" and not columns.time:
            raise ValueError("the split global-time needs columns.time.")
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
        return table | {"experiments": self.experiment_names(), "repeats": self.allows_repeats}

    def offers(self) -> set[Need]:
        columns: dict[Need, object] = {
            "times": self.columns.time,
            "coordinates": self.columns.latitude,
            "categories": self.columns.category,
            "two domains": self.domains,
        }
        return {need for need, column in columns.items() if column is not None}

    def experiment_names(self) -> list[str]:
        if self.experiments is not None:
            return list(dict.fromkeys(self.experiments))
        personal = "most-visited" if self.allows_repeats else "item-knn"
        hard = "exhans" if self.domains else "dop" if self.has_coordinates else "dns"
        nearest = ["nearest-popular"] * self.has_coordinates
        return ["popular", personal, *nearest, "habit", "sasrec+uniform", f"sasrec+{hard}"]
