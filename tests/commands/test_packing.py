"""`pack`, `python -m nextstop.models` and `unpack`."""

import shutil
import subprocess
import sys

import pytest
import torch
from town import GOOD_ROW, Town

from nextstop.assets import Workspace
from nextstop.models import train
from nextstop.models._pack import run_pack

WARMED = "tiny@warmup_epochs=1"
BARE_HOST = """
import runpy, sys, torch
sys.modules.update(dict.fromkeys(["dagster", "duckdb", "pandera", "polars", "pydantic", "rich"]))
torch.set_num_threads(1)
import nextstop.models
print(nextstop.models.__file__)
runpy.run_module("nextstop.models", run_name="__main__")
"""


@pytest.fixture
def folder(town, nextstop, tmp_path):
    town.build()
    assert (
        "Packed 2 job(s)" in nextstop("pack", tmp_path / "pack", "-e", WARMED, "-e", "popular").out
    )
    return tmp_path / "pack"


def test_a_pack_run_on_a_bare_host_equals_a_local_run(
    without_dagster, town, folder, nextstop, tmp_path
):
    command = [sys.executable, "-c", BARE_HOST, ".", "--device", "cpu", "--no-weights"]
    remote = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    assert str(folder) in remote.stdout and "All jobs are done" in remote.stdout
    ran = nextstop("unpack", folder)
    assert ran.code == 0 and WARMED in ran.out
    assert town.stale(WARMED) == []
    local = Town(Workspace.open(tmp_path / "local"), tmp_path)
    local.build(WARMED)
    for view in ("ranks", "metrics", "recommendations"):
        assert len(town.query(f"FROM {view}")) and town.query(f"FROM {view}").equals(
            local.query(f"FROM {view}")
        )
    assert len(nextstop("recommend", "town", WARMED, "-k", 2, "--csv").rows) == 24
    refusal, *folders = nextstop("recommend", "town", WARMED, "--new-only").err.splitlines()
    assert "without its weights" in refusal
    assert "nothing was packed" in nextstop("pack", tmp_path / "again", "-e", WARMED).out
    for each in folders:  # the remedy
        shutil.rmtree(each.strip())
    town.build(WARMED)
    assert nextstop("recommend", "town", WARMED, "--new-only").code == 0


def test_a_time_limit_stops_it_and_the_next_call_goes_on(folder, nextstop, capsys):
    assert run_pack(folder, device="cpu", time_limit=0) == (2, 0)
    assert "epoch 1," in capsys.readouterr().err
    assert "No job has finished" in nextstop("unpack", folder).err
    assert run_pack(folder, device="cpu") == (0, 0)
    assert capsys.readouterr().err.count("epoch ") == 3


def test_damaged_or_outdated_results_are_refused(town, folder, nextstop):
    run_pack(folder, device="cpu")
    next(folder.glob("results/*-model/outputs.safetensors")).write_bytes(b"cut short")
    ran = nextstop("unpack", folder)
    assert ran.code == 1 and "missing or damaged" in ran.err
    town.append(GOOD_ROW)
    ran = nextstop("unpack", folder)
    assert ran.code == 1 and "fingerprint differs" in ran.err
    assert town.query("FROM metrics").is_empty()


def test_a_folder_with_other_files_is_left_alone(town, nextstop, tmp_path):
    town.build()
    assert "holds other files" in nextstop("pack", tmp_path).err
    assert not (tmp_path / "pack.json").exists()


def test_a_job_that_does_not_fit_the_device_fails_alone(town, nextstop, tmp_path, monkeypatch):
    def too_large(recipe, *arguments, **options):
        if recipe.model.width == 12:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return train(recipe, *arguments, **options)

    town.build()
    nextstop("pack", tmp_path / "pack", "-e", "tiny@width=12", "-e", "tiny")
    monkeypatch.setattr("nextstop.models._pack.train", too_large)
    assert run_pack(tmp_path / "pack", device="cpu") == (1, 1)
