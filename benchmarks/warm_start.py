"""A warm start against a cold one, after a dataset's log has grown by its newest events.

The champion is trained on the log without them. Both trainings are then scored on the same
validation events. Times are the process's CPU seconds, and include each epoch's validation.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import polars as pl
from timing import dataset_log

from nextstop.assets import Workspace, add_dataset, promote
from nextstop.assets.stages import EXPERIMENT_STAGES, RAW_EVENTS, SPLITS
from nextstop.assets.stages.warm_starts import Inheritance, inheritance, unscored
from nextstop.assets.store import Dataset, Task
from nextstop.models import train

_COLUMNS = ("user_id", "item_id", "timestamp", "latitude", "longitude", "category")


def write(events: pl.DataFrame, like: Dataset, scratch: Workspace) -> Dataset:
    """Make `events` the dataset of a scratch workspace, filtered and split `like` another."""
    file = scratch.root / "events.parquet"
    events.select(name for name in _COLUMNS if events[name].count()).write_parquet(file)
    tables = like.settings.spelt_out()
    settings = {name: tables[name] for name in ("time", "filter", "split", "repeats")}
    add_dataset(scratch, like.name, file, settings=settings | {"warm_start": True}, replace=True)
    dataset_log(scratch, like.name)
    return scratch.dataset(like.name)


def curve(task: Task, inherited: Inheritance, *, warm: bool) -> list[tuple[float, float]]:
    """The seconds since the training began, and the validation metric, after each epoch."""
    log = dataset_log(task.dataset.workspace, task.dataset.name)
    log, points, began = unscored(log, SPLITS.require(task), inherited.learnt), [], process_time()
    train(
        inherited.weights.shortened(task.recipe) if warm else task.recipe,
        log,
        seed=task.seed,
        device="cpu",
        on_epoch=lambda epoch: points.append((process_time() - began, epoch.merit)),
        start=inherited.weights if warm else None,
    )
    return points


def compare(source: Dataset, name: str, growth: float, seed: int, scratch: Workspace) -> str:
    events = RAW_EVENTS.require(Task(source)).table("events").sort("timestamp", maintain_order=True)
    dataset = write(events.head(round(len(events) / (1 + growth))), source, scratch)
    for stage in EXPERIMENT_STAGES:
        stage.materialize(Task(dataset, dataset.experiment(name), seed, "cpu"))
    promote(scratch, dataset.name, name)
    task = Task(dataset := write(events, source, scratch), dataset.experiment(name), seed)
    if not isinstance(inherited := inheritance(task), Inheritance):
        raise SystemExit(inherited or f"{name} has no weights to begin from.")
    cold, warm = (curve(task, inherited, warm=each) for each in (False, True))
    to_best, figure = max(cold, key=lambda point: point[1])
    reached = next((seconds for seconds, merit in warm if merit >= figure), None)
    cells = [
        f"`{name}`",
        seed,
        f"{figure:.4f}",
        f"{to_best:.0f} s",
        "never" if reached is None else f"{reached:.0f} s ({reached / to_best:.2f})",
        f"{max(merit for _, merit in warm):.4f}",
        f"{cold[-1][0]:.0f} s",
        f"{warm[-1][0]:.0f} s ({warm[-1][0] / cold[-1][0]:.2f})",
        f"{inherited.seen} of {SPLITS.require(task).facts['valid']:,}",
    ]
    return f"| {' | '.join(map(str, cells))} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a dataset of the workspace, with times")
    parser.add_argument("-e", "--experiment", action="append", required=True)
    parser.add_argument("--growth", type=float, default=0.05)
    parser.add_argument("--seeds", type=int, default=1)
    given, workspace = parser.parse_args(), Workspace.open()
    dataset_log(workspace, given.dataset)
    source = workspace.dataset(given.dataset)
    heads = "Experiment, Seed, Cold's best, Cold reaches it, Warm reaches it, Warm's best"
    heads += ", Cold ends, Warm ends, Validation events not scored"
    print(f"| {heads.replace(', ', ' | ')} |\n{'|---' * 9}|")
    for name in given.experiment:
        for seed in range(given.seeds):
            with TemporaryDirectory() as folder:
                scratch = Workspace.open(Path(folder))
                print(compare(source, name, given.growth, seed, scratch), flush=True)


if __name__ == "__main__":
    main()
