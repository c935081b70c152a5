"""Targets a second and peak memory in training on a large simulated log, beside New York's.

Each training is the stage `trained_model`, from the stored splits to the checked weights. Its one
epoch is cut, or on New York prolonged, to a fixed number of steps.
"""

import argparse
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest.mock import patch

import torch
from large_logs import as_dataset, usual_sizes, write_events
from timing import alone, peak_gb

from nextstop.assets import Workspace, add_dataset
from nextstop.assets.stages import DATA_STAGES, SOURCE_ENCODER, TARGET_ENCODER, TRAINED_MODEL
from nextstop.assets.store import Task
from nextstop.models.training.step import Step

EXPERIMENTS = ("sasrec+dop", "habit-now")
STEPS = 500
BRIEF = "@epochs=1@valid_queries=300"


def split(folder: Path, new_york: Path) -> None:
    workspace = as_dataset(folder / "events.parquet").dataset.workspace
    add_dataset(workspace, "nyc", [new_york], preset="foursquare-nyc", replace=True)
    for task in (Task(workspace.dataset(name)) for name in ("big", "nyc")):
        for stage in DATA_STAGES:
            if not stage.fresh(task):
                stage.materialize(task)


def trained(folder: Path, name: str, experiment: str) -> tuple[float, float, float]:
    """Targets a second, the seconds that the stage spends outside its steps, and peak memory."""
    dataset, usual, targets = (
        Workspace.open(folder / "workspace").dataset(name),
        Step.shuffled_batches,
        [],
    )

    def first_steps(step: Step) -> torch.Tensor:
        batches = usual(step)
        while len(batches) < STEPS:
            batches = torch.cat([batches, usual(step)])
        targets.append(int(step.windows[batches[:STEPS], 2].sum()))
        return batches[:STEPS]

    task = replace(Task(dataset, dataset.experiment(experiment + BRIEF)), device="cpu")
    shutil.rmtree(task.store.root / name / TRAINED_MODEL.name, ignore_errors=True)
    for stage in (SOURCE_ENCODER, TARGET_ENCODER):
        stage.materialize(task)
    started = perf_counter()
    with patch.object(Step, "shuffled_batches", first_steps):
        seconds = TRAINED_MODEL.materialize(task).result.facts["seconds"]
    return sum(targets) / seconds, perf_counter() - started - seconds, peak_gb()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("new_york", type=Path, help="foursquare-nyc.csv.gz")
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--experiment", action="append", help=f"default: {EXPERIMENTS}")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the splits for another run")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        (folder := (options.keep or Path(scratch)) / str(options.events)).mkdir(exist_ok=True)
        if not (folder / "workspace").exists():
            alone(write_events, folder / "events.parquet", *usual_sizes(options.events))
        alone(split, folder, options.new_york)
        print("| Experiment | Targets/s | On New York | Ratio | Other work, s | Peak, GB |")
        print("|---" * 6 + "|", flush=True)
        for name in options.experiment or EXPERIMENTS:
            small = alone(trained, folder, "nyc", name)[0]
            rate, other, peak = alone(trained, folder, "big", name)
            figures = f"{rate:,.0f} | {small:,.0f} | {rate / small:.2f} | {other:.0f} | {peak:.2f}"
            print(f"| `{name}` | {figures} |", flush=True)


if __name__ == "__main__":
    main()
