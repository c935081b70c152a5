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


class Columns(Table):
    """Which of the files' columns hold what. Letter case and outer spaces do not matter."""

    user: str
    item: str
    time: str
    latitude: str | None = None
    longitude: str | None = None
    category: str | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both latitude and longitude, or neither.")
        if len({name.strip().casefold() for name in (self.user, self.item, self.time)}) < 3:
            raise ValueError("user, item and time must be three different columns.")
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
    columns: Columns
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
        usual = {"files", "columns", "time", "filter", "split"}
        table = self.model_dump(exclude_unset=True) | self.model_dump(
            include=usual, exclude_none=True
        )
        table["filter"]["min_length"] = self.min_length
        return table | {"experiments": self.experiment_names(), "repeats": self.allows_repeats}

    def offers(self) -> set[Need]:
        columns: dict[Need, str | None] = {
            "times": self.columns.time,
            "coordinates": self.columns.latitude,
            "categories": self.columns.category,
        }
        return {need for need, column in columns.items() if column is not None}

    def experiment_names(self) -> list[str]:
        if self.experiments is not None:
            return list(dict.fromkeys(self.experiments))
        personal = "most-visited" if self.allows_repeats else "item-knn"
        hard = "dop" if self.has_coordinates else "dns"
        return ["popular", personal, "sasrec+uniform", f"sasrec+{hard}"]
