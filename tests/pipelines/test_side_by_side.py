"""`run --jobs`: several experiments at once, in processes of their own."""

import os
import signal
import subprocess
from multiprocessing import active_children
from pathlib import Path
from time import sleep

import pytest
import torch
from services import NEXTSTOP, running, wait_for
from town import Town

from nextstop.assets import Workspace
from nextstop.assets.stages import TRAINED_MODEL
from nextstop.pipelines import Observer, Request, run
from nextstop.pipelines.commands import sharing
from nextstop.pipelines.history.instance import open_instance
from nextstop.pipelines.plan import by_seed, experiment_work

ENDLESS = "tiny@epochs=100000@patience=0"


@pytest.fixture
def eight_threads():
    torch.set_num_threads(8)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize(
    ("names", "seeds", "jobs"),
    [
        (["popular", "most-visited"], 1, 1),
        (["popular", "tiny"], 1, 1),
        (["popular", "tiny"], 3, 3),
        (["habit", "tiny"], 1, 2),
        (["habit", "tiny"], 5, 4),
    ],
)
def test_each_training_gets_a_process_up_to_four(town, eight_threads, names, seeds, jobs):
    town.build()
    experiments, _ = Request(names, seeds=seeds).resolve(town.dataset)
    assert sharing.usual_jobs(town.dataset, experiments, "cpu") == jobs
    with sharing.share_of_threads(jobs):
        assert torch.get_num_threads() == 8 // jobs
    assert torch.get_num_threads() == 8


def test_one_core_or_a_large_dataset_gets_one_process(town, monkeypatch, request):
    town.build()
    experiments, _ = Request(["tiny"], seeds=3).resolve(town.dataset)
    assert sharing.usual_jobs(town.dataset, experiments, "cpu") == 1
    request.getfixturevalue("eight_threads")
    monkeypatch.setattr(sharing, "_MOST_EVENTS", 10)
    assert sharing.usual_jobs(town.dataset, experiments, "cpu") == 1


def test_the_seeds_of_an_experiment_can_be_told_apart(town):
    experiments, _ = Request(["tiny"], seeds=2).resolve(town.dataset)
    names = [str(experiment_work(town.dataset, each)) for each in by_seed(experiments)]
    assert names == ["town: tiny", "town: tiny, seed 1"]


def test_fewer_than_one_job_is_refused(town, nextstop):
    assert "jobs must be at least 1, not 0" in nextstop("run", "--jobs", 0).err


class Killer(Observer):
    """Kills the process of the endless experiment, which is the first to be started."""

    def __init__(self):
        self.epochs, self.victim = [], None

    def started(self, work):
        if work.experiment == ENDLESS:
            (self.victim,) = active_children()

    def epoch(self, work, seed, recipe, epoch):
        if work.experiment == ENDLESS:
            self.victim.kill()
        else:
            self.epochs.append((work.experiment, seed, epoch.epoch))


def test_the_weights_are_those_of_one_process_and_a_killed_one_stops_no_other(
    town, instance, without_charts, tmp_path_factory
):
    request, observer = Request([ENDLESS, "tiny", "popular"]), Killer()
    summary = run(town.workspace, request=request, observer=observer, jobs=2)
    (failure,) = summary.failures
    assert ENDLESS in failure and "killed, perhaps for lack of memory" in failure
    assert {work.experiment for work in summary.done} == {None, "tiny", "popular"}
    assert observer.epochs == [("tiny", 0, epoch) for epoch in (1, 2, 3)]
    assert "town" in summary.reports and not active_children()

    folder = tmp_path_factory.mktemp("alone")
    (alone := Town(Workspace.open(folder / "home"), folder)).build("tiny")
    weights = [TRAINED_MODEL.require(each.task("tiny")).weights for each in (town, alone)]
    assert weights[0] and weights[0] == weights[1]


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["Ctrl-C at once", "Ctrl-C twice", "Ctrl-C", "SIGTERM", "SIGKILL"])
def test_no_process_outlives_the_command(town, stop):
    command = [*NEXTSTOP, "run", "-e", ENDLESS, "--seeds", "2", "--jobs", "2"]
    if stop == "SIGTERM":  # a script's background job ignores Ctrl-C, and Dagster copies that
        command = ["sh", "-c", 'trap "" INT; exec "$@"', "sh", *command]
    with running(command, stderr=subprocess.PIPE, text=True) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        wait_for(lambda: len(children.read_text().split()) == 3)  # one is multiprocessing's own
        for seed in () if stop == "Ctrl-C at once" else (0, 1):
            next(line for line in process.stderr if f"seed {seed}" in line)
        if stop.startswith("SIG"):
            process.send_signal(getattr(signal, stop))
        else:
            for _ in range(1 + (stop == "Ctrl-C twice")):
                os.killpg(process.pid, signal.SIGINT)
                sleep(0.2)
        errors = process.communicate(timeout=20)[1]  # it ends once no process holds that pipe
        assert "Traceback" not in errors and process.returncode != 0
    if stop in ("Ctrl-C", "SIGTERM"):
        runs = open_instance(town.workspace).get_runs()
        assert sum("nextstop/interrupted" in each.tags for each in runs) == 2
