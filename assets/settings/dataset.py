"""The settings in `datasets/NAME.toml`, and the rules that span several of its tables."""

import codecs
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from ...models import bounded
from ...models.core import Config, Need
from ...models.data import HeldOut
from .addresses import is_postgres, is_remote, without_secret
from .sections import (
    FLAG,
    RANDOM_SPLITS,
    Behaviours,
    ChampionSettings,
    Columns,
    ContentSettings,
    Domains,
    Filter,
    Layout,
    PartLabels,
    Split,
    Time,
)
from .types import NOT_EMPTY, Column, Name, Texts

_PATHS = {"places", "items", "users"}


def _known_encoding(encoding: str) -> str:
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"{encoding!r} is not an encoding, such as cp1252.") from None
    return codecs.lookup(encoding).name


@dataclass(frozen=True, kw_only=True)
class DatasetSettings(Config):
    files: Annotated[list[Annotated[str, AfterValidator(without_secret)]], NOT_EMPTY]
    table_name: Annotated[Name | None, Field(alias="table")] = None  # `table` is also a method
    query: Name | None = None
    timeout_seconds: int = bounded(300, 1, 86_400)
    poll_minutes: float = bounded(1.0, 0)
    member: Annotated[Column, NOT_EMPTY] | None = None
    places: Name | None = None
    places_member: Annotated[Column, NOT_EMPTY] | None = None
    quotes: bool = True
    encoding: Annotated[str, AfterValidator(_known_encoding)] | None = None
    bad_rows: Literal["stop", "reject"] = "stop"
    layout: Layout = "table"
    simulated: bool = False
    private: bool = False
    experiments: Texts | None = None
    repeats: bool | None = None
    top_k: int = bounded(10, 1, 10_000)
    refit: bool = False
    warm_start: bool = False
    row_order: bool = False
    sampled_metrics: Literal["uniform", "popularity"] | None = None
    columns: Columns
    domains: Domains | None = None
    behaviours: Behaviours | None = None
    content: ContentSettings | None = None
    time: Time = Time()
    filter: Filter = Filter()
    split: Split = Split()
    champion: ChampionSettings = ChampionSettings()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.split.method == "auto":
            usual = replace(self.split, method="per-user" if self.is_ordered else "random")
            object.__setattr__(self, "split", usual)
        self._require_one_relation()
        self._require_consistent()
        self._require_behaviours()
        self._require_domains()
        if self.time.zone_by_position and not (self.columns.time and self.has_coordinates):
            raise ValueError("time.zone_by_position needs columns.time, .latitude and .longitude.")

    def _require_one_relation(self) -> None:
        given = bool(self.table_name) + bool(self.query)
        if not any(map(is_postgres, self.files)):
            if given:
                raise ValueError("table and query go with a postgresql:// address.")
        elif given != 1:
            raise ValueError("a postgresql:// address needs either table=NAME or query=SQL.")

    def _require_consistent(self) -> None:
        columns = self.columns
        if self.row_order and (columns.time or columns.order):
            raise ValueError("row_order is for a log without columns.time and columns.order.")
        if not (self.is_ordered or self.split.method in (*RANDOM_SPLITS, "column")):
            raise ValueError(
                f"the split {self.split.method} needs columns.time, columns.order, or row_order = "
                'true. Without any, take split.method = "random".'
            )
        if self.held_out != "events" and (self.domains or columns.behaviour or columns.behaviours):
            raise ValueError(
                f"the split {self.split.method} is for one domain without behaviours here. Those "
                "need an order, and a split that keeps it."
            )
        if self.sampled_metrics and self.held_out != "events":
            raise ValueError("sampled_metrics needs an order, and a split that keeps it.")
        if self.filter.min_rating is not None and not columns.rating:
            raise ValueError("filter.min_rating needs columns.rating.")
        if self.content and self.domains:
            raise ValueError("content is for one domain.")
        if self.split.cuts_all_at_once and not columns.time:
            raise ValueError(f"the split {self.split.method} needs columns.time.")
        if self.filter.repeat_minutes and not columns.time:
            raise ValueError("filter.repeat_minutes needs columns.time.")
        if self.filter.scope == "training" and self.split.method != "global-time":
            raise ValueError(
                'filter.scope = "training" is for the split global-time. Remove it for this one.'
            )
        if self.split.method == "column" and not columns.split:
            raise ValueError('split.method = "column" needs columns.split.')

    def _require_behaviours(self) -> None:
        kinds = self.behaviour_kinds
        if kinds is None:
            if self.behaviours or self.filter.min_targets:
                raise ValueError("behaviours need columns.behaviour or columns.behaviours.")
        elif kinds.target is None and kinds.auxiliary is None:
            raise ValueError("columns.behaviour needs behaviours.target, such as purchase.")
        elif kinds.merge_minutes and not self.columns.time:
            raise ValueError("behaviours.merge_minutes needs columns.time.")

    def _require_domains(self) -> None:
        by = self.domains.by if self.domains else None
        if self.columns.domain and by != "column":
            raise ValueError('columns.domain needs domains.target, with domains.by = "column".')
        if by == "column" and not self.columns.domain:
            raise ValueError('domains needs columns.domain, or domains.by = "category" or "file".')
        if by == "category" and not self.columns.category:
            raise ValueError('domains.by = "category" needs columns.category.')
        if by == "file" and self.row_order:
            raise ValueError("the order of their rows cannot merge two domains' files.")

    @property
    def addresses(self) -> list[str]:
        """Those of `files` that are in a database or a bucket."""
        return list(filter(is_remote, self.files))

    @property
    def behaviour_kinds(self) -> Behaviours | None:
        """The `behaviours` table, completed from the columns. None if the log has no behaviours."""
        kinds = self.behaviours or Behaviours()
        if flags := self.columns.flags():
            return kinds.among([role.removeprefix(FLAG) for role in flags])
        return kinds if self.columns.behaviour else None

    @property
    def part_labels(self) -> dict[str, str] | None:
        """Map each label in the split column to its part, if the files give the split."""
        labels = self.split.labels or PartLabels()
        return labels.parts() if self.split.method == "column" else None

    def read_columns(self) -> dict[str, str]:
        """Map each role to its column. The split column is left out unless the split uses it."""
        return {r: c for r, c in self.columns.named().items() if r != "split" or self.part_labels}

    @property
    def is_ordered(self) -> bool:
        return bool(self.columns.time or self.columns.order or self.row_order)

    @property
    def held_out(self) -> HeldOut:
        method = self.split.method
        if method == "cold-items" or method == "cold-users":
            return method
        return "events" if self.is_ordered and method != "random" else "sets"

    @property
    def splits_user_by_user(self) -> bool:
        """Whether some users' events can be split without those of the others at hand."""
        return self.held_out == "events" and self.split.method != "sessions"

    @property
    def has_coordinates(self) -> bool:
        return self.columns.latitude is not None

    @property
    def hour_follows_position(self) -> bool:
        """Whether local hours come from positions. A column of offsets wins over those."""
        return bool(self.time.zone_by_position and not self.columns.utc_offset)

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
        table = self.changes() | {key: value for key, value in self.table().items() if key in usual}
        table = {"table" if key == "table_name" else key: value for key, value in table.items()}
        table["filter"]["min_length"] = self.min_length
        if self.held_out == "events":
            del table["split"]["seed"]
        if self.behaviour_kinds:
            table["behaviours"] = self.behaviour_kinds.table()
        if self.private:  # it stands first, where `run --private` writes it
            table = {"private": True} | table
        return table | {"experiments": self.experiment_names(), "repeats": self.allows_repeats}

    def without_folders(self) -> dict[str, Any]:
        """Like `spelt_out`, but without folders, hosts and queries, for reports and exports."""
        table = {k: value for k, value in self.spelt_out().items() if k not in ("table", "query")}
        table["files"] = ["rows.csv" if is_postgres(f) else PurePath(f).name for f in self.files]
        for section in (table, table.get("content", {})):
            section |= {key: PurePath(section[key]).name for key in section.keys() & _PATHS}
        return table

    def offers(self) -> set[Need]:
        """What this dataset has, of the things that a model or a sampler may need."""
        content = self.content or ContentSettings()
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
        """The experiments that the settings list, or else the defaults for this kind of data."""
        if self.experiments is not None:
            return list(dict.fromkeys(self.experiments))
        if self.held_out != "events":
            reads = self.held_out != "sets" and "content" in self.offers()
            cold = ["content-knn", "dropoutnet", "dropoutnet-plus"]
            return ["popular", "item-knn", "wmf", *(cold if reads else ["lightgcn"])]
        personal = "most-visited" if self.allows_repeats else "item-knn"
        hard = "exhans" if self.domains else "dop" if self.has_coordinates else "dns"
        nearest = ["nearest-popular"] * self.has_coordinates
        trained = ["sasrec+uniform", f"sasrec+{hard}"]
        if self.behaviour_kinds and not self.domains:
            trained = ["sasrec+full", "sasrec-sets", "eidp"]
        return ["popular", personal, *nearest, "habit", *trained, *self.timed_defaults()]

    def timed_defaults(self) -> list[str]:
        """Those of the default experiments that are on the track `time`."""
        if self.held_out != "events" or not self.columns.time:
            return []
        return [*["most-visited-now"] * self.allows_repeats, "habit-now"]
