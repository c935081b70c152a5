"""Large logs of simulated check-ins, as files and as datasets."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from timing import simulated_log

from nextstop.assets import Workspace
from nextstop.assets.adding.adding import write_dataset
from nextstop.assets.store.stage import Task

ROLES = ("user", "item", "time", "latitude", "longitude", "category")


def hundredths(users: int, length: int, items: int) -> Iterator[pl.DataFrame]:
    """The events in time order and in 100 equal parts, with ids as long as Foursquare's."""
    log = simulated_log(users, length, items)
    for rows in np.array_split(np.argsort(log.time), 100):
        item = log.item[rows]
        position, category = log.catalogue.coordinates[item].round(6), log.catalogue.category[item]
        columns = rows // length, item, log.time[rows], *position.T, category
        yield pl.DataFrame(columns, ROLES, orient="col").with_columns(
            pl.col("item").cast(pl.String).str.pad_start(24, "a"),
            pl.from_epoch("time").dt.replace_time_zone("UTC"),
            category=pl.format("Category {}", "category"),
        )


def usual_sizes(events: int) -> tuple[int, int, int]:
    """The users, each one's events and the places: a user for every 200, a place for every 50."""
    return events // 200, 200, events // 50


def write_events(file: Path, users: int, length: int, items: int) -> None:
    """Write the events to `file`, and a hundredth as many, of the next year, to `later_than` it."""
    with file.open("wb") as out:
        writer = None
        for number, part in enumerate(hundredths(users, length, items)):
            if file.suffix == ".csv":
                part.write_csv(out, include_header=not number, datetime_format="%FT%TZ")
            else:
                writer = writer or pq.ParquetWriter(out, part.to_arrow().schema)
                writer.write_table(part.to_arrow())
        if writer:
            writer.close()
    part.with_columns(pl.col("time").dt.offset_by("1y")).write_parquet(later_than(file))


def later_than(file: Path) -> Path:
    return file.with_name("later.parquet")


def as_dataset(*files: Path) -> Task:
    """Make `files` the dataset `big` of a workspace beside them, without reading them."""
    workspace = Workspace.open(files[0].with_name("workspace"))
    columns = {role: role for role in ROLES}
    write_dataset(workspace, "big", {"files": list(map(str, files)), "columns": columns})
    return Task(workspace.dataset("big"))
