"""Seconds and peak memory from a simulated file of check-ins to checked splits, at two sizes."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import polars as pl
from timing import alone, peak_gb, simulated_log

from nextstop.assets import Workspace
from nextstop.assets.adding.adding import write_dataset
from nextstop.assets.stages.filtered_sequences import FILTERED_SEQUENCES
from nextstop.assets.stages.raw_events import RAW_EVENTS
from nextstop.assets.stages.splits import SPLITS
from nextstop.assets.store.stage import Task

ROLES = ("user", "item", "time", "latitude", "longitude", "category")


def write_events(file: Path, events: int) -> None:
    """In time order, with ids as long as Foursquare's, and in CSV with ISO times."""
    log = simulated_log(users=events // 200, length=200, items=events // 50)
    columns = log.sequence, log.item, log.time, *log.catalogue.coordinates[log.item].T.round(6)
    frame = pl.DataFrame([*columns, log.catalogue.category[log.item]], ROLES, orient="col")
    frame = frame[np.argsort(log.time)].with_columns(
        pl.col("item").cast(pl.String).str.pad_start(24, "a"),
        pl.from_epoch("time").dt.replace_time_zone("UTC"),
        category=pl.format("Category {}", "category"),
    )
    if file.suffix == ".csv":
        frame.write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    else:
        frame.write_parquet(file)


def to_splits(file: Path) -> tuple[float, float]:
    workspace = Workspace.open(file.with_name("workspace"))
    write_dataset(workspace, "big", {"files": [str(file)], "columns": {r: r for r in ROLES}})
    started, task = perf_counter(), Task(workspace.dataset("big"))
    for stage in (RAW_EVENTS, FILTERED_SEQUENCES, SPLITS):
        stage.materialize(task)
    return perf_counter() - started, peak_gb()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000, help="and ten times as many")
    parser.add_argument("--format", choices=("csv", "parquet"), default="csv")
    options = parser.parse_args()
    print("| Events | File, MB | Seconds | Peak, GB |\n|---|---|---|---|")
    for events in (options.events, 10 * options.events):
        with TemporaryDirectory() as folder:
            alone(write_events, file := Path(folder) / f"events.{options.format}", events)
            seconds, peak = alone(to_splits, file)
            print(f"| {events:,} | {file.stat().st_size / 1e6:.0f} | {seconds:.1f} | {peak:.2f} |")


if __name__ == "__main__":
    main()
