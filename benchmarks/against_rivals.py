"""SASRecs on a CPU, like for like: the seconds to one validation NDCG@10, validation included.

All have the size and the dropout of `rivals/rules.py`, and train in float32. Each trains in a
process of its own. They take turns, so that a machine whose speed drifts slows all of them alike.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from rivals.rules import WINDOW, Turn
from timing import dataset_log

from nextstop.assets import Workspace
from nextstop.models import Log, Timeline, train
from nextstop.models.data.windows import training_windows
from nextstop.models.evaluation.evaluator import validation_rows
from nextstop.models.evaluation.events import rank_events
from nextstop.models.evaluation.metrics import gains

HERE = Path(__file__).parent.absolute()
OURS = ("sasrec+uniform-revisits", "sasrec+dop", "sasrec+dop-revisits", "sasrec+full")
THEIRS = (("rectools", "BCE"), ("rectools", "softmax"), ("recbole", "CE"))
QUERIES = 2000
SIZE_TOLERANCE = 0.01  # biases, norms and a row for padding differ


@dataclass
class Contestant:
    """A command that prints a `Turn` as JSON, and then waits for a line."""

    name: str
    command: list
    process: subprocess.Popen | None = None
    turns: list[Turn] = field(default_factory=list)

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
        self.turns.append(Turn(*json.loads(line)))

    def seconds(self) -> float:
        return sum(turn.seconds for turn in self.turns)

    def reached(self, goal: float) -> bool:
        return bool(self.turns) and self.turns[-1].ndcg >= goal


def race(everyone: list[Contestant], folder: Path, goal: float, limit: float) -> None:
    with ExitStack() as processes:
        while running := [c for c in everyone if not c.reached(goal) and c.seconds() < limit]:
            for each in running:
                each.take_turn(folder, processes)
            sizes = {each.name: each.turns[0].parameters for each in everyone}
            if max(sizes.values()) > (1 + SIZE_TOLERANCE) * min(sizes.values()):
                raise SystemExit(f"The models differ in size: {sizes}")


def row(seeds: tuple[Contestant, ...], goal: float) -> str:
    """One trainer's medians. A seed that missed the goal counts as slower than any other."""
    times = [each.seconds() if each.reached(goal) else inf for each in seeds]
    shown = (f"{c.seconds():.1f}" + " and not reached" * (not c.reached(goal)) for c in seeds)
    turns = [turn for each in seeds for turn in each.turns[1:] or each.turns]
    speed = median(turn.targets / turn.training_seconds for turn in turns)
    validating = 1 - sum(t.training_seconds for t in turns) / sum(t.seconds for t in turns)
    cells = (
        seeds[0].name,
        f"{median(times):.1f}",
        ", ".join(shown),
        f"{validating:.0%}",
        f"{speed:,.0f}",
        f"{turns[0].parameters:,}",
    )
    return f"| {' | '.join(cells)} |"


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


def contestants(given: argparse.Namespace, task: Path, seed: int) -> list[Contestant]:
    ours = [sys.executable, HERE / "contestant.py", given.dataset, str(seed), str(QUERIES)]
    entered = [Contestant(f"`{name}`", [*ours, name]) for name in OURS]
    for rival, loss in THEIRS:
        if python := getattr(given, rival):
            script, threads = HERE / "rivals" / f"with_{rival}.py", str(torch.get_num_threads())
            command = [python.absolute(), script, task, loss, threads, str(seed)]
            entered.append(Contestant(f"{rival}, {loss}", command))
    return entered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a dataset of the workspace, with check-ins")
    parser.add_argument("--rectools", type=Path, help="the Python of a venv that has it")
    parser.add_argument("--recbole", type=Path, help="likewise")
    parser.add_argument("--share", type=float, default=0.9, help="the goal, of most-visited's NDCG")
    parser.add_argument("--limit", type=float, default=600, help="seconds for each, and each seed")
    parser.add_argument("--seeds", type=int, default=3)
    given, workspace = parser.parse_args(), Workspace.open()
    os.environ["NEXTSTOP_HOME"] = str(workspace.root)
    log = dataset_log(workspace, given.dataset)
    queries = validation_rows(log, QUERIES)
    baseline = train(workspace.experiment("most-visited").recipe, log, device="cpu").model
    goal = given.share * gains(rank_events(baseline, Timeline(log), queries).rank).mean()
    races = []
    for seed in range(given.seeds):
        with TemporaryDirectory() as folder:
            write_task(task := Path(folder) / "task.npz", log, queries)
            races.append(contestants(given, task, seed))
            race(races[-1], task.parent, goal, given.limit)
        print(*(row((each,), goal) for each in races[-1]), sep="\n", file=sys.stderr)
    titles = f"Seconds to {goal:.3f} | Each seed | Of that, validation | Targets/s | Parameters"
    print(f"| Trainer | {titles} |\n|---|---|---|---|---|---|")
    for seeds in zip(*races, strict=True):
        print(row(seeds, goal))


if __name__ == "__main__":
    main()
