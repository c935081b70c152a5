"""Training speed on a CPU beside RecTools' SASRec of equal size, on the same windows."""

import argparse
import subprocess
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from timing import dataset_log, epoch_seconds

from nextstop.assets.workspace import Workspace
from nextstop.models.windows import training_windows

WORKER = Path(__file__).with_name("rectools_worker.py")
# Our sampler → the RecTools loss that it is held against.
RIVALS = {"uniform": "BCE", "dop": "BCE", "full": "softmax"}
# RecTools' feed-forward layer is as wide as the model.
EQUAL_SIZE = "@feed_forward=64"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a dataset of the workspace")
    parser.add_argument("--python", required=True, help="of a venv that has rectools[torch]")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=2, help="the two take turns this often")
    given, workspace = parser.parse_args(), Workspace.open()
    log = dataset_log(workspace, given.dataset)
    train = log.training()
    windows = training_windows(train, 100)
    seconds: dict[str, list[float]] = {name: [] for name in (*RIVALS, *RIVALS.values())}
    with TemporaryDirectory() as folder:
        # RecTools trains on each user's last window only, so it gets every window as a user.
        rows = [
            (user, train.item[start + step], step)
            for user, (_, start, length) in enumerate(windows)
            for step in range(length + 1)
        ]
        np.save(file := Path(folder) / "rows.npy", rows)
        for _ in range(given.rounds):
            for sampler in RIVALS:
                name = f"sasrec+{sampler}{EQUAL_SIZE}"
                seconds[sampler].append(epoch_seconds(workspace, log, name, given.epochs, "cpu"))
            for loss in dict.fromkeys(RIVALS.values()):
                command = [given.python, WORKER, file, loss, given.epochs, torch.get_num_threads()]
                out = subprocess.check_output(list(map(str, command)), text=True)
                seconds[loss].append(float(out.split()[-1]))
    speed = {name: windows[:, 2].sum() / median(times) for name, times in seconds.items()}
    print("| nextstop | Targets/s | RecTools | Targets/s | Ratio |\n|---|---|---|---|---|")
    for sampler, loss in RIVALS.items():
        ours, theirs = speed[sampler], speed[loss]
        print(
            f"| `sasrec+{sampler}` | {ours:,.0f} | {loss} | {theirs:,.0f} | {ours / theirs:.2f} |"
        )


if __name__ == "__main__":
    main()
