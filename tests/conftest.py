import gc

import pytest
import torch
from hypothesis import settings
from town import Town, command_line, execute_directly

from nextstop.assets import Workspace
from nextstop.pipelines.commands.runner import Runner

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # as the command line does
torch.set_num_threads(1)  # the models here are too small to gain from more


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.setenv("NEXTSTOP_HOME", str(tmp_path / "home"))
    for cluster in ("NEXTSTOP_REDIS", "NEXTSTOP_POSTGRES"):
        monkeypatch.delenv(cluster, raising=False)
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    torch.manual_seed(0)


@pytest.fixture
def workspace():
    return Workspace.open()


@pytest.fixture
def town(workspace, tmp_path):
    return Town(workspace, tmp_path)


@pytest.fixture
def nextstop(monkeypatch, capsys):
    return command_line(monkeypatch, capsys)


@pytest.fixture
def without_dagster(monkeypatch):
    """Its history costs seconds for each run, which tests of other things need not pay."""
    monkeypatch.setattr(Runner, "execute", execute_directly)


@pytest.fixture
def without_charts(monkeypatch):
    """Drawing them is most of a report's time."""
    for name in ("learning_curves", "score_buckets", "distances", "map_of"):
        monkeypatch.setattr(f"nextstop.assets.report.charts.{name}", lambda *_: "data:,")
