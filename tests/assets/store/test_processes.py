"""Several processes on one workspace."""

import os
import subprocess
import sys
from time import sleep

import pytest
from town import Town

from nextstop.assets import Workspace

BUILD = """
import sys, torch
from nextstop.assets.store.stage import Task
from nextstop.assets.stages.order import DATA_STAGES, EXPERIMENT_STAGES
from nextstop.assets.store.workspace import Workspace
torch.set_num_threads(1)
dataset = Workspace.open().dataset("town")
for name in sys.argv[1:]:
    for stage in (*DATA_STAGES, *EXPERIMENT_STAGES):
        stage.materialize(Task(dataset, dataset.experiment(name), device="cpu"))
"""


@pytest.mark.slow
def test_racing_runs_and_a_reader_end_with_what_one_run_gives(town, tmp_path):
    """Each process has its own hash seed and number of Polars threads."""
    names = ["tiny", "popular", "item-knn"]
    runs = [
        subprocess.Popen(
            [sys.executable, "-c", BUILD, *names[n:], *names[:n]],
            env=os.environ | {"PYTHONHASHSEED": str(n), "POLARS_MAX_THREADS": str(1 + 2 * n)},
        )
        for n in range(3)
    ]
    sizes = set()
    while any(run.poll() is None for run in runs):
        sizes |= set(town.query("SELECT count(*) AS n FROM ranks GROUP BY experiment")["n"])
        sleep(0.2)
    assert [run.returncode for run in runs] == [0, 0, 0]
    alone = Town(Workspace.open(tmp_path / "alone"), tmp_path)
    alone.build(*names)
    assert sizes <= {len(alone.query("FROM splits WHERE part = 'test'"))}
    for view in ("splits", "items", "ranks", "recommendations"):
        assert town.query(f"FROM {view}").equals(alone.query(f"FROM {view}"))
