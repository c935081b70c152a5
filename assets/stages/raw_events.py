"""`raw_events`: the events of the dataset's files and its sealed live events, each once."""

import shutil
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

import pandera.polars as pa
import polars as pl
from pandera.engines.polars_engine import DateTime

from ...models import NextstopError
from ...models.core import DamagedError
from ..live import LiveEvent, LiveRows, Seal
from ..settings import located
from ..sources import (
    ITEM,
    PARSED_FILES,
    BadValuesError,
    Parser,
    count_behaviours,
    count_distinct,
    duplicate_rows,
    file_digest,
    in_batches,
    length,
    read_places,
    reading_notes,
    scan,
    store_events,
    write_batches,
)
from ..store import (
    PARTS,
    Check,
    CheckError,
    Dataset,
    Facts,
    Outcome,
    Result,
    Schema,
    Stage,
    TableRule,
    Task,
    digest,
)

_READING = ["encoding", "member", "layout", "bad_rows", "row_order", "columns", "domains", "time"]
_READING += ["quotes", "places_member"]
ONLY_ONCE = "the same user, item, time and behaviours only once"
_PARSED = "parsed"


def _is_placed_in_time(events: pl.LazyFrame) -> bool:
    missing = pl.col("timestamp", "order").is_null()
    return all(events.select(missing.all() | ~missing.any()).collect().row(0))


PLACED_IN_TIME = TableRule(
    "a time for every event or for none, and likewise an order", _is_placed_in_time
)
_NO_DUPLICATES = TableRule(ONLY_ONCE, lambda events: duplicate_rows(events).is_empty())


class Timed(Schema):
    user_id: str = pa.Field(str_length={"min_value": 1})
    item_id: str = pa.Field(str_length={"min_value": 1})
    timestamp: Annotated[DateTime, False, "UTC", "us"] = pa.Field(nullable=True)
    order: float = pa.Field(nullable=True)
    hour_of_week: int = pa.Field(ge=0, le=167, nullable=True)
    domain: str = pa.Field(nullable=True)
    is_target: bool = pa.Field(nullable=True)
    # Only a dataset with ratings, behaviours, or a split of its own, has these.
    rating: float | None
    behaviours: pl.List | None = pa.Field(dtype_kwargs={"inner": pl.String()})
    has_target: bool | None
    split: str | None = pa.Field(isin=list(PARTS))

    @pa.check("behaviours", error="sets of distinct names in sorted order")
    def sets(cls, data: pa.PolarsData) -> pl.LazyFrame:
        names = pl.col(data.key)
        return data.lazyframe.select(names == names.list.drop_nulls().list.unique().list.sort())


class Located(Schema):
    latitude: float = pa.Field(ge=-90, le=90, nullable=True)
    longitude: float = pa.Field(ge=-180, le=180, nullable=True)
    category: str = pa.Field(nullable=True)


class Events(Timed, Located):
    """Each event has a user and an item, lies on the globe, and stands once."""


class Rejects(Schema):
    """Each bad value that was let through has its line, and what is wrong with it."""

    file: str
    line: int = pa.Field(ge=1)
    column: str = pa.Field(nullable=True)
    value: str = pa.Field(nullable=True)
    problem: str


def _inputs(task: Task) -> object:
    dataset, settings = task.dataset, task.dataset.settings
    # A zone_by_position that has no effect, as when it only silences a warning, redoes nothing.
    time = replace(settings.time, zone_by_position=settings.hour_follows_position or None)
    changes = replace(settings, time=time).changes()
    inputs = {key: value for key, value in changes.items() if key in _READING}
    by_file = settings.domains and settings.domains.by == "file"
    parted = settings.layout == "lists" and settings.part_labels
    if by_file or parted or settings.bad_rows == "reject":  # the files' names reach the result
        inputs["files"] = [path.name for path in dataset.files]
    if kinds := settings.behaviour_kinds:
        inputs["behaviours"] = replace(kinds, merge_minutes=0).changes()
    if labels := settings.part_labels:
        inputs["labels"] = labels
    inputs |= reading_notes(dataset.files, settings)
    return [dataset.digests, inputs | Seal.of(dataset).inputs()]


def _build(task: Task, folder: Path) -> Facts:
    dataset, seal = task.dataset, Seal.of(task.dataset)
    forgotten, (live, sealed) = seal.forgotten(), seal.events()
    without = digest(sorted(forgotten.digests))
    parser = Parser(
        dataset.settings,
        folder / _PARSED / without,
        without_forgotten=forgotten.left_out if forgotten else None,
        take_over=partial(_take_over, _last_result(task), folder),
    )
    try:
        with located(dataset.path):
            read = store_events(dataset.files, parser, dataset.places, folder / "events.parquet")
    except BadValuesError as error:
        raise CheckError([Outcome("events", str(error))]) from error
    if [file_digest(path) for path in dataset.event_files] != dataset.digests:
        raise NextstopError(f"A file of {dataset.name} changed while it was read. Run again.")
    events, warnings = read.events, read.warnings
    if live:
        rows = _live_rows(dataset, live, events, warnings)
        write_batches(both := folder / "both.parquet", chain(in_batches(events), [rows]))
        events, sealed["live_events"] = scan(both.replace(folder / "events.parquet")), len(rows)
    read.rejects.write_parquet(folder / "rejects.parquet")
    if kinds := dataset.settings.behaviour_kinds:
        count_behaviours(events, kinds).write_parquet(folder / "behaviours.parquet")
    left_out = {"duplicates": read.duplicates, "rejected": read.rejected}
    return {
        **counts(events),
        **left_out,
        "files": len(dataset.files),
        "warnings": warnings,
    } | sealed


def _last_result(task: Task) -> Result | None:
    """The result that is about to be superseded, if nothing is wrong with it."""
    with suppress(DamagedError):
        if (last := task.store.current(RAW_EVENTS.key(task))) and last.is_reusable():
            return last
    return None


def _take_over(last: Result | None, draft: Path, wanted: Path) -> None:
    """Copy a parsed file into the `draft`, if the `last` result has one of that name."""
    if last and (there := last.folder / wanted.relative_to(draft)).is_dir():
        with last.verified(*(there / name for name in PARSED_FILES)):
            shutil.copytree(there, wanted)


def _live_rows(
    dataset: Dataset, live: list[LiveEvent], events: pl.LazyFrame, warnings: list[str]
) -> pl.DataFrame:
    """The rows of the `live` events that are not among the files' `events`."""
    places = read_places(dataset.places, dataset.settings) if dataset.places else None
    rows = LiveRows(dataset.settings, events, places)
    for problem, count in Counter(filter(None, map(rows.problem, live))).items():
        warnings.append(f"{count:,} live event(s) are left out, each because {problem}")
    return rows.of(live)


def counts(events: pl.LazyFrame) -> dict[str, int]:
    """Count events, users and items."""
    users, items = count_distinct(events, ["user_id"]), count_distinct(events, ITEM)
    return {"events": length(events), "users": users, "items": items}


RAW_EVENTS: Stage = Stage(
    name="raw_events",
    description="All events of the dataset's files and its sealed live events, each once.",
    version=1,
    upstream=(),
    inputs=_inputs,
    build=_build,
    checks=(
        Check("events", "events", Events, in_batches, (PLACED_IN_TIME, _NO_DUPLICATES)),
        Check("rejects", "rejects", Rejects),
    ),
    previews=("events",),
)
