"""Seconds and peak memory to write a list for every user of a large simulated log.

This is `nextstop recommend --to lists.parquet`. To save time, the model is trained for one epoch on
a small log of the same places, and the large one then takes its place.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import polars as pl
from large_logs import as_dataset, write_events
from timing import alone, peak_gb

from nextstop.assets import save_lists
from nextstop.assets.stages import (
    DATA_STAGES,
    RAW_EVENTS,
    SOURCE_ENCODER,
    TARGET_ENCODER,
    TRAINED_MODEL,
)

FEW_USERS, FEW_LENGTH = 2000, 200


def prepare(few: Path, many: Path, experiment: str) -> None:
    task = as_dataset(few)
    task = replace(task, experiment=task.dataset.experiment(experiment))
    for stage in (*DATA_STAGES, SOURCE_ENCODER, TARGET_ENCODER, TRAINED_MODEL):
        stage.materialize(task)
    RAW_EVENTS.materialize(as_dataset(many))


def listed(many: Path, experiment: str) -> tuple[int, float, float]:
    """How many users have a list, the seconds, and the peak memory."""
    workspace, to = as_dataset(many).dataset.workspace, many.with_name("lists.parquet")
    started = perf_counter()
    save_lists(workspace, "big", to, experiment, device="cpu")
    seconds, peak = perf_counter() - started, peak_gb()
    return pl.scan_parquet(to).select(pl.n_unique("user_id")).collect().item(), seconds, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--length", type=int, default=100, help="each user's events")
    parser.add_argument("--items", type=int, default=5000)
    parser.add_argument("--experiment", default="sasrec+dop@epochs=1")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        few, many = Path(folder, "few.parquet"), Path(folder, "many.parquet")
        alone(write_events, few, FEW_USERS, FEW_LENGTH, options.items)
        alone(write_events, many, options.users, options.length, options.items)
        alone(prepare, few, many, options.experiment)
        users, seconds, peak = alone(listed, many, options.experiment)
    print(f"Lists of 10 for {users:,} users took {seconds:.0f} s and {peak:.2f} GB.")


if __name__ == "__main__":
    main()
