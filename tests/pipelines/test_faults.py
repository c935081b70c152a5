"""Kills, a full disk, many runs at once, and ids that look like code."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import polars as pl
import pytest
from services import NEXTSTOP, ONE_THREAD, running, wait_for
from town import Town

from nextstop.assets import Workspace, stages

# SRNS keeps a memory for each user, so its state must come back too.
SLOW = "sasrec+srns@width=8@feed_forward=8@window=16@epochs=3@min_steps=2"
SPOILT = """
import errno, os, sys, traceback, torch
from pathlib import Path
from nextstop.assets.store.stage import Task
from nextstop.assets.stages.order import EXPERIMENT_STAGES
from nextstop.assets.serving.views import Database
from nextstop.assets.store.workspace import Workspace
torch.optim.AdamW([torch.zeros(1)])  # imports what a training needs, before the forks
name, fault = sys.argv[1:]

def train(spoilt):
    "The rename number `spoilt` fails. Every write ends in one."
    seen = 0
    def hook(event, _):
        nonlocal seen
        if event == "os.rename" and (seen := seen + 1) == spoilt:
            if fault == "kill":
                os.kill(os.getpid(), 9)
            raise OSError(errno.ENOSPC, "No space left on device")
    sys.addaudithook(hook)
    dataset = Workspace.open().dataset("town")
    task = Task(dataset, dataset.experiment(name), device="cpu")
    for stage in EXPERIMENT_STAGES:
        stage.fresh(task) or stage.materialize(task)

# Each try gets one rename further than its work so far needs, so that every moment has its turn.
spoilt = 1
for tries in range(200):
    if not (child := os.fork()):
        try:
            train(spoilt)
        except OSError:
            os._exit(9)
        os._exit(0)
    if not os.waitpid(child, 0)[1]:
        print(tries)
        break
    kept = sorted(map(str, Path(os.environ["NEXTSTOP_HOME"]).glob("store/*/*/current/*.json")))
    spoilt, before = (spoilt + 1 if tries and kept == before else 1), kept
"""


def weights(town, name):
    return stages.TRAINED_MODEL.fresh(town.task(name)).digests["model/weights.safetensors"]


@pytest.fixture
def unbroken(tmp_path):
    alone = Town(Workspace.open(tmp_path / "alone"), tmp_path)
    alone.build("popular", SLOW)
    return alone


@pytest.mark.parametrize("fault", [pytest.param("kill", marks=pytest.mark.slow), "full"])
def test_a_fault_at_each_write_in_turn_loses_nothing(town, unbroken, fault):
    town.build("popular")
    earlier = "FROM metrics WHERE experiment = 'popular'"
    before = town.query(earlier)
    with running([sys.executable, "-P", "-c", SPOILT, SLOW, fault], stdout=subprocess.PIPE) as run:
        while run.poll() is None:
            assert town.query(earlier).equals(before)
            with suppress(subprocess.TimeoutExpired):
                run.wait(1)
        assert int(run.stdout.read()) > 10
    assert weights(town, SLOW) == weights(unbroken, SLOW)
    assert town.query("FROM recommendations").equals(unbroken.query("FROM recommendations"))


@pytest.mark.slow
def test_a_killed_command_is_taken_up_by_the_next(town, nextstop):
    name = f"{SLOW}@epochs=30@patience=0"
    with running([*NEXTSTOP, "run", "-e", name], stderr=subprocess.DEVNULL) as run:
        wait_for(lambda: [*town.workspace.root.rglob("*checkpoint.safetensors")])
        os.killpg(run.pid, signal.SIGKILL)
    assert nextstop("query", "SELECT count(*) FROM splits").code == 0
    assert nextstop("run", "-e", name).code == 0
    assert town.query("SELECT epoch FROM epochs")["epoch"].to_list() == [*range(1, 31)]


@pytest.mark.slow
def test_a_file_that_cannot_grow_is_named_without_a_traceback(town, nextstop):
    town.build("popular")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({0}, {0})); "
    wide = "tiny@width=256@feed_forward=256@epochs=1"
    for size in (2000, 2_000_000):  # Dagster's own files fail first, and then the checkpoint
        command = [
            *NEXTSTOP[:-1],
            limit.format(size) + NEXTSTOP[-1],
            "run",
            "-e",
            wide,
        ]
        ran = subprocess.run(command, capture_output=True, text=True, env=os.environ | ONE_THREAD)
        assert ran.returncode == 1 and "Traceback" not in ran.stderr, ran.stderr
        assert re.search("(?i)disk|too large", ran.stderr)
    assert nextstop("run", "-e", wide).code == 0
    assert town.query("SELECT DISTINCT experiment FROM metrics").height == 2


@pytest.mark.slow
def test_eight_runs_at_once_beside_a_reader(town):
    """Two of them are of one partition, and Dagster has no history yet."""
    town.build()
    names = [f"item-knn@neighbours={size}" for size in range(1, 7)] + ["tiny", "tiny"]
    forks = (
        "import os, sys, nextstop.pipelines.orchestration.executing, nextstop.assets.report.page\n"
        "import torch._dynamo\n"  # like the others, once for all forks
        "nextstop.assets.report.page.render = lambda *_: ''\n"
        "from nextstop.pipelines.cli import main\n"
        "for name in sys.argv[1:]:\n"
        "    if not os.fork():\n"
        "        sys.argv[1:] = 'run', '-e', name\n"
        "        main()\n"
        "sys.exit(any([os.wait()[1] for _ in sys.argv[1:]]))"
    )
    sizes = set()
    with running([sys.executable, "-P", "-c", forks, *names], stdout=subprocess.DEVNULL) as runs:
        while runs.poll() is None:
            sizes |= set(town.query("SELECT count(*) AS n FROM ranks GROUP BY experiment")["n"])
            with suppress(subprocess.TimeoutExpired):
                runs.wait(2)
    assert runs.returncode == 0
    assert sizes == {len(town.query("FROM splits WHERE part = 'test'"))}
    assert set(town.query("SELECT experiment FROM metrics")["experiment"]) == set(names)


def test_ids_and_categories_that_look_like_code_stay_text(town, nextstop, tmp_path):
    odd = ["<script>alert(1)</script>", "=1+1", "../x", "'; drop view events; --"]
    for column in ("user_id", "place_id", "category"):
        common = town.events[column].value_counts(sort=True)[column].head(4)
        town.events = town.events.with_columns(pl.col(column).replace(common, odd))
    town.events.write_csv(town.file)
    town.append("u,i,Bar,<script>,0,2024-03-01T10:00:00Z")
    town.configure(bad_rows="reject", domains={"by": "category", "target": odd[:2]})
    town.build("popular")
    page = town.report()[1]
    assert "&lt;script&gt;alert(1)" in page and "<script" not in page
    assert set(odd) <= set(town.query("FROM events")["user_id"])
    for user in odd:
        rows = nextstop("recommend", "town", "popular", f"--user={user}", "--csv").rows
        assert {row["user_id"] for row in rows} == {"'=1+1" if user == "=1+1" else user}
        assert not [cell for row in rows for cell in row.values() if cell.startswith("=")]
        assert nextstop("add", user, town.file).code == 1
    assert not [path for path in tmp_path.rglob("*") if re.search(r"^x\b|script|drop v", path.name)]
