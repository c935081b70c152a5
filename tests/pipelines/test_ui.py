"""`ui` and the processes that it starts."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from io import BytesIO
from urllib.request import ProxyHandler, build_opener

import dagster as dg
import pytest
from services import NEXTSTOP, ODD, accepts, free_port, running, wait_for
from town import Town

from nextstop.assets import Workspace
from nextstop.pipelines import run
from nextstop.pipelines.history.instance import open_instance
from nextstop.pipelines.history.liveness import in_flight, is_alive
from nextstop.pipelines.ui.processes import relay_until

ENDLESS = "tiny@epochs=100000@patience=0"
PARENT = """
from nextstop.pipelines.ui.processes import process_group
with process_group(["sh", "-c", "sleep 600 & echo started; wait"]) as leader:
    leader.wait()
"""
# Makes the parent stall as soon as the command has started, before it can do anything more.
STALLING = """
import subprocess, time
class Popen(subprocess.Popen):
    def __init__(self, command, *arguments, **options):
        super().__init__(command, *arguments, **options)
        time.sleep(600 * ("echo started" in command[-1]))
subprocess.Popen = Popen
"""


def test_a_childs_errors_are_shown_until_it_is_asked_to_stop(capsys):
    stop = []

    class Errors(BytesIO):
        def __next__(self):
            line = super().__next__()
            stop.extend([15] * line.startswith(b"Traceback"))
            return line

    relay_until(Errors(b"A real error\nTraceback\nInterrupted\n"), stop)
    assert capsys.readouterr().err == "A real error\n"


@pytest.mark.parametrize("prelude", ["", STALLING], ids=["later", "at once"])
def test_a_killed_parent_takes_its_children_and_theirs_along(prelude):
    with running([sys.executable, "-P", "-c", prelude + PARENT], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"started\n"
        parent.kill()
        # The pipe ends only once every process that has inherited it is gone.
        assert parent.communicate(timeout=120)[0] == b""


@pytest.mark.slow
def test_work_and_links_outlast_a_kill_and_ctrl_c(tmp_path, monkeypatch):
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("NEXTSTOP_HOME", str(tmp_path / ODD))
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for cache in ("MPLCONFIGDIR", "XDG_CACHE_HOME"):  # the fonts of the report's charts
        monkeypatch.setenv(cache, str(tmp_path / "cache"))
    town = Town(Workspace.open(), tmp_path)
    town.configure(experiments=["popular"])
    assert run(town.workspace).failures == []
    town.configure(experiments=["popular", ENDLESS])
    instance, port, log = open_instance(town.workspace), free_port(), tmp_path / "ui.log"

    def training():
        started = instance.get_runs(dg.RunsFilter(statuses=[dg.DagsterRunStatus.STARTED]))
        logs = (entry for run in started for entry in instance.all_logs(run.run_id))
        return next((entry.run_id for entry in logs if "epoch" in entry.user_message), None)

    @contextmanager
    def serving():
        earlier = instance.get_run_ids()
        with (
            log.open("a") as file,
            running([*NEXTSTOP, "ui", f"--port={port}"], stdout=file, stderr=file) as ui,
        ):
            wait_for(lambda: ui.poll() is not None or training() not in (None, *earlier), 300)
            assert ui.poll() is None, log.read_text()
            wait_for(lambda: accepts(port))
            run_id = training()
            yield ui
        wait_for(lambda: not accepts(port) and not is_alive(town.workspace, run_id))

    with serving() as ui:
        (report,) = instance.fetch_materializations(dg.AssetKey("report"), limit=1).records
        link = report.asset_materialization.metadata["report"].url
        assert link == f"http://127.0.0.1:{port + 1}/town/"
        assert b"popular" in build_opener(ProxyHandler({})).open(link).read()
        ui.kill()
    for stop in (signal.SIGINT, signal.SIGTERM):
        with serving() as ui:
            ui.send_signal(stop)
            assert ui.wait(120) == 0 and not in_flight(instance)
            assert instance.get_runs(limit=1)[0].tags["nextstop/interrupted"]
    assert not re.search("Traceback|Stack Trace", log.read_text())
    assert not [*(tmp_path / "user").iterdir()]
