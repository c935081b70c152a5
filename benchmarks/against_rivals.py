"""SASRecs of equal size on a CPU: targets per second, and the time to one validation NDCG@10."""

import argparse
import subprocess
from contextlib import suppress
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

OURS = ("sasrec+uniform", "sasrec+dop", "sasrec+dop-revisits", "sasrec+full", "habit")
THEIRS = (("rectools", "BCE"), ("rectools", "softmax"), ("recbole", "CE"))
QUERIES, WINDOW = 2000, 100
# RecTools' feed-forward layer is as wide as the model.
SETTINGS = f"@feed_forward=64@valid_queries={QUERIES}@patience=0@epochs=1000"


class FinishedError(Exception):
    """Ends a training from inside it."""


@dataclass
class Race:
    """One contestant's epochs. It ends at the goal, once there are enough to time."""

    goal: float
    limit: float
    seconds: list[float] = field(default_factory=list)
    ndcg: list[float] = field(default_factory=list)

    def record(self, seconds: float, ndcg: float) -> None:
        self.seconds.append(seconds)
        self.ndcg.append(ndcg)
        spent, timed = sum(self.seconds), len(self.seconds) > 5 or seconds > 60
        if spent > self.limit or (max(self.ndcg) >= self.goal and timed):
            raise FinishedError

    def row(self, name: str, targets: int) -> str:
        speed = targets / median(self.seconds[1:] or self.seconds)
        ends = zip(np.cumsum(self.seconds), self.ndcg, strict=True)
        reached = (f"{spent:.0f}" for spent, ndcg in ends if ndcg >= self.goal)
        missed = f"over {sum(self.seconds):.0f}; at best {max(self.ndcg):.3f}"
        return f"| {name} | {speed:,.0f} | {next(reached, missed)} |"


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


def run_rival(python: Path, rival: str, loss: str, file: Path, race: Race) -> None:
    script = Path(__file__).parent.absolute() / "rivals" / f"with_{rival}.py"
    command = [python.absolute(), script, file, loss, str(torch.get_num_threads())]
    with subprocess.Popen(command, cwd=file.parent, stdout=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stdout:
                race.record(*map(float, line.split()))
        finally:
            process.kill()
    raise SystemExit(f"{rival} ended by itself.")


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
    print(f"| Trainer | Targets/s | Seconds to {goal:.3f} |\n|---|---|---|")
    for name in OURS:
        race, recipe = Race(goal, given.limit), workspace.experiment(name + SETTINGS).recipe
        with suppress(FinishedError):
            train(
                recipe,
                log,
                device="cpu",
                on_epoch=lambda epoch, race=race: race.record(epoch.seconds, epoch.valid_ndcg),
            )
        print(race.row(f"`{name}`", targets), flush=True)
    with TemporaryDirectory() as folder:
        write_task(file := Path(folder) / "task.npz", log, queries)
        for rival, loss in THEIRS:
            if python := getattr(given, rival):
                with suppress(FinishedError):
                    run_rival(python, rival, loss, file, race := Race(goal, given.limit))
                print(race.row(f"{rival}, {loss}", targets), flush=True)


if __name__ == "__main__":
    main()
