"""A workspace with one small, simulated dataset, and ways to drive it."""

import csv
import io
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import tomli_w

from nextstop.assets import Database, Workspace, add_dataset
from nextstop.assets.adding.demo.city import simulate_city
from nextstop.assets.report.stage import REPORT
from nextstop.assets.serving import CHAMPION
from nextstop.assets.settings.toml import read_toml
from nextstop.assets.stages.order import DATA_STAGES, EXPERIMENT_STAGES
from nextstop.assets.store.stage import Task
from nextstop.pipelines.cli.application import main

TINY = """
[model]
name = "sasrec"
width = 8
feed_forward = 8
window = 16
[sampler]
name = "dop"
[training]
epochs = 3
min_steps = 2
"""


@cache
def _added():
    """The town's events, and the settings that `add` writes for them. That is slow to repeat."""
    events = simulate_city(residents=12, places=40, days=20)
    settings = {"filter.min_length": 10, "filter.core": 2, "experiments": ["popular", "tiny"]}
    with TemporaryDirectory() as folder:
        events.write_csv(file := Path(folder, "town.csv"))
        workspace = Workspace.open(Path(folder, "home"))
        (workspace.root / "experiments/tiny.toml").write_text(TINY)
        return events, read_toml(add_dataset(workspace, "town", [file], settings=settings).path)


class Town:
    def __init__(self, workspace, folder, name="town"):
        self.workspace, self.name, self.file = workspace, name, folder / f"{name}.csv"
        self.events, settings = _added()
        self.events.write_csv(self.file)
        (workspace.root / "experiments/tiny.toml").write_text(TINY)
        text = tomli_w.dumps(settings | {"files": [str(self.file)]})
        workspace.dataset_path(name).write_text(text, "utf-8")

    @property
    def dataset(self):
        return self.workspace.dataset(self.name)

    def task(self, experiment=None, seed=0, device="cpu", **options):
        dataset = self.dataset
        return Task(dataset, experiment and dataset.experiment(experiment), seed, device, **options)

    def build(self, *experiments, seed=0, **options):
        """Materialize the data and `experiments`, without Dagster."""
        plan = [(DATA_STAGES, None), *((EXPERIMENT_STAGES, name) for name in experiments)]
        for stages, name in plan:
            task = self.task(name, seed, **options)
            for stage in stages:
                if not stage.fresh(task):
                    stage.materialize(task)

    def report(self):
        CHAMPION.materialize(self.task())
        result = REPORT.materialize(self.task()).result
        return result, self.workspace.report_path(self.name).read_text(encoding="utf-8")

    def stale(self, experiment="popular"):
        task = self.task(experiment)
        return [s.name for s in (*DATA_STAGES, *EXPERIMENT_STAGES) if not s.fresh(task)]

    def configure(self, **tables):
        path = self.workspace.dataset_path(self.name)
        path.write_text(tomli_w.dumps(read_toml(path) | tables))

    def append(self, line):
        with self.file.open("a") as file:
            file.write(line + "\n")

    def query(self, sql):
        return Database(self.workspace).query(sql)


GOOD_ROW = "sim-user-000,sim-place-001,Café,0.01,-30.0,2024-03-01T10:00:00Z"
BAD_ROW = GOOD_ROW.replace("0.01", "200")


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out)))


def command_line(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["nextstop", *map(str, arguments)])
        try:
            main()
        except SystemExit as exit:
            return Ran(exit.code, *capsys.readouterr())
        raise AssertionError("The command line always exits.")

    return run
