"""SASRecs of equal size on a CPU: targets per second, and the time to one validation NDCG@10.

Each trains in a process of its own. They take turns by the epoch, so that a machine whose speed
drifts slows all of them alike.
"""

import argparse
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from timing import dataset_log

from nextstop.assets import Workspace
from nextstop.models import Log, Timeline, train
from nextstop.models._data.windows import training_windows
from nextstop.models._evaluation.evaluator import validation_rows
from nextstop.models._evaluation.events import rank_events
from nextstop.models._evaluation.metrics import gains

HERE = Path(__file__).parent.absolute()
OURS = ("sasrec+uniform", "sasrec+dop", "sasrec+dop-revisits", "sasrec+full", "habit")
OURS += ("sasrec+dop@precision=bfloat16", "sasrec+full@precision=float32")
THEIRS = (("rectools", "BCE"), ("rectools", "softmax"), ("recbole", "CE"))
QUERIES, WINDOW, TIMED = 2000, 100, 10
# RecTools' feed-forward layer is as wide as the model.
SETTINGS = f"@feed_forward=64@valid_queries={QUERIES}@patience=0@epochs=1000"


@dataclass
class Contestant:
    """A command that prints an epoch's seconds and NDCG, and then waits for a line."""

    name: str
    command: list
    process: subprocess.Popen | None = None
    seconds: list[float] = field(default_factory=list)
    ndcg: list[float] = field(default_factory=list)

    def take_turn(self, folder: Path, processes: ExitStack) -> None:
        if self.process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self.process = subprocess.Popen(self.command, cwd=folder, **pipes)
            processes.enter_context(self.process)
            processes.callback(self.process.kill)
        else:
            print(file=self.process.stdin, flush=True)
        if not (line := self.process.stdout.readline()):
            raise SystemExit(f"{self.name} ended by itself.")
        seconds, ndcg = map(float, line.split())
        self.seconds.append(seconds)
        self.ndcg.append(ndcg)

    def finished(self, goal: float, limit: float) -> bool:
        timed = len(self.seconds) > TIMED
        return sum(self.seconds) > limit or (timed and max(self.ndcg) >= goal)

    def row(self, goal: float, targets: int) -> str:
        speed = targets / median(self.seconds[1 : TIMED + 1] or self.seconds)
        ends = zip(np.cumsum(self.seconds), self.ndcg, strict=True)
        reached = (f"{spent:.0f}" for spent, ndcg in ends if ndcg >= goal)
        missed = f"over {sum(self.seconds):.0f}; at best {max(self.ndcg):.3f}"
        return f"| {self.name} | {speed:,.0f} | {next(reached, missed)} |"


def write_task(file: Path, log: Log, queries: np.ndarray) -> None:
    rows = log.training()
    windows = [
        (number, rows.item[start + step], step)
        for number, (_, start, length) in enumerate(training_windows(rows, WINDOW))
        for step in range(length + 1)
    ]
    earlier = queries[:, None] + np.arange(-WINDOW, 0)
    own = earlier >= log.offsets[log.sequence[queries], None]
    np.savez(
        file,
        events=np.stack([rows.sequence, rows.item, np.arange(len(rows.item))], 1),
        windows=windows,
        histories=np.where(own, log.item[earlier], -1),
        targets=log.item[queries],
    )


def contestants(given: argparse.Namespace, workspace: Workspace, task: Path) -> list[Contestant]:
    ours = [sys.executable, HERE / "contestant.py", workspace.root, given.dataset]
    entered = [Contestant(f"`{name}`", [*ours, name + SETTINGS]) for name in OURS]
    for rival, loss in THEIRS:
        if python := getattr(given, rival):
            script, threads = HERE / "rivals" / f"with_{rival}.py", str(torch.get_num_threads())
            command = [python.absolute(), script, task, loss, threads]
            entered.append(Contestant(f"{rival}, {loss}", command))
    return entered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a dataset of the workspace, with check-ins")
    parser.add_argument("--rectools", type=Path, help="the Python of a venv that has it")
    parser.add_argument("--recbole", type=Path, help="likewise")
    parser.add_argument("--share", type=float, default=0.9, help="the goal, of most-visited's NDCG")
    parser.add_argument("--limit", type=float, default=600, help="training seconds for each")
    given, workspace = parser.parse_args(), Workspace.open()
    log = dataset_log(workspace, given.dataset)
    queries = validation_rows(log, QUERIES)
    targets = training_windows(log.training(), WINDOW)[:, 2].sum()
    baseline = train(workspace.experiment("most-visited").recipe, log, device="cpu").model
    goal = given.share * gains(rank_events(baseline, Timeline(log), queries).rank).mean()
    with TemporaryDirectory() as folder, ExitStack() as processes:
        write_task(task := Path(folder) / "task.npz", log, queries)
        everyone = contestants(given, workspace, task)
        while running := [each for each in everyone if not each.finished(goal, given.limit)]:
            for each in running:
                each.take_turn(task.parent, processes)
    print(f"| Trainer | Targets/s | Seconds to {goal:.3f} |\n|---|---|---|")
    for each in everyone:
        print(each.row(goal, targets))


if __name__ == "__main__":
    main()
