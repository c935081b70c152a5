"""A LightGCN epoch beside RecBole's at equal size, and the time to build a graph."""

import argparse
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import torch
from timing import dataset_log, epoch_seconds, simulated_log

from nextstop.assets import Workspace
from nextstop.models import Log
from nextstop.models.recommenders.graphs.matrices import adjacency, surroundings


def recbole_seconds(python: Path, log: Log, batch: int, epochs: int) -> float:
    script = Path(__file__).parent.absolute() / "rivals" / "recbole_lightgcn.py"
    with TemporaryDirectory() as folder:
        np.save(file := Path(folder) / "pairs.npy", np.stack(log.training().matrix().nonzero(), 1))
        numbers = map(str, (batch, epochs + 1, torch.get_num_threads()))
        command = [python.absolute(), script, file, *numbers]
        printed = subprocess.check_output(command, cwd=folder, text=True)
    return median(map(float, printed.split()[1:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a dataset of the workspace")
    parser.add_argument("--recbole", type=Path, required=True, help="the Python of a venv with it")
    parser.add_argument("--batch", type=int, default=4096)
    parser.add_argument("--epochs", type=int, default=2, help="after one that is not counted")
    given, workspace = parser.parse_args(), Workspace.open()
    log = dataset_log(workspace, given.dataset)
    name = f"lightgcn@batch_size={given.batch}@min_steps=1"
    ours = epoch_seconds(workspace, log, name, given.epochs, "cpu")
    theirs = recbole_seconds(given.recbole, log, given.batch, given.epochs)
    print(f"An epoch: {ours:.2f} s, and RecBole's {theirs:.2f} s, or {theirs / ours:.1f}×.")
    for users in (4_000, 40_000):
        rows, started = simulated_log(users, 60, items=users).training(), perf_counter()
        surroundings(graph := adjacency(rows), 10)
        seconds, pairs = perf_counter() - started, len(graph.rows) // 2
        print(f"The graph and the walks of {pairs:,} simulated pairs: {seconds:.2f} s.")


if __name__ == "__main__":
    main()
