"""Seconds and peak memory from simulated check-ins to checked splits, and for one more day."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from timing import alone, peak_gb, simulated_log

from nextstop.assets import Workspace
from nextstop.assets.adding.adding import write_dataset
from nextstop.assets.stages.filtered_sequences import FILTERED_SEQUENCES
from nextstop.assets.stages.raw_events import RAW_EVENTS
from nextstop.assets.stages.splits import SPLITS
from nextstop.assets.store.stage import Task

ROLES = ("user", "item", "time", "latitude", "longitude", "category")


def hundredths(events: int) -> Iterator[pl.DataFrame]:
    """The events in time order and in 100 equal parts, with ids as long as Foursquare's."""
    log = simulated_log(users=events // 200, length=200, items=events // 50)
    for rows in np.array_split(np.argsort(log.time), 100):
        item = log.item[rows]
        position, category = log.catalogue.coordinates[item].round(6), log.catalogue.category[item]
        columns = rows // 200, item, log.time[rows], *position.T, category
        yield pl.DataFrame(columns, ROLES, orient="col").with_columns(
            pl.col("item").cast(pl.String).str.pad_start(24, "a"),
            pl.from_epoch("time").dt.replace_time_zone("UTC"),
            category=pl.format("Category {}", "category"),
        )


def write_events(file: Path, later: Path, events: int) -> None:
    """Write all `events` to `file`, and a hundredth as many, of the next year, to `later`."""
    with file.open("wb") as out:
        writer = None
        for number, part in enumerate(hundredths(events)):
            if file.suffix == ".csv":
                part.write_csv(out, include_header=not number, datetime_format="%FT%TZ")
            else:
                writer = writer or pq.ParquetWriter(out, part.to_arrow().schema)
                writer.write_table(part.to_arrow())
        if writer:
            writer.close()
    part.with_columns(pl.col("time").dt.offset_by("1y")).write_parquet(later)


def to_splits(*files: Path) -> tuple[list[float], float]:
    """The seconds of each stage with its checks, and the peak memory."""
    workspace, seconds = Workspace.open(files[0].with_name("workspace")), []
    columns = {role: role for role in ROLES}
    write_dataset(workspace, "big", {"files": list(map(str, files)), "columns": columns})
    task = Task(workspace.dataset("big"))
    for stage in (RAW_EVENTS, FILTERED_SEQUENCES, SPLITS):
        started = perf_counter()
        stage.materialize(task)
        seconds.append(perf_counter() - started)
    return seconds, peak_gb()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--format", choices=("csv", "parquet"), default="parquet")
    options = parser.parse_args()
    print("| Events | File, MB | Read, s | Filter, s | Split, s | In all, s | Peak, GB |")
    print("|---" * 7 + "|")
    for events in options.events:
        with TemporaryDirectory() as folder:
            file, later = Path(folder, f"events.{options.format}"), Path(folder, "later.parquet")
            alone(write_events, file, later, events)
            for name, files in ((f"{events:,}", [file]), ("and 1% more", [file, later])):
                seconds, peak = alone(to_splits, *files)
                times = " | ".join(f"{each:.1f}" for each in (*seconds, sum(seconds)))
                size = files[-1].stat().st_size / 1e6
                print(f"| {name} | {size:.0f} | {times} | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()
