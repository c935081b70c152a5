"""`pack`, `python -m nextstop.models` and `unpack`."""

import os
import subprocess
import sys
import tomllib

import pytest
import torch
from pages import ROOT
from town import GOOD_ROW, Town

from nextstop.assets import Workspace
from nextstop.models import requirements, train
from nextstop.models.training.pack import run_pack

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
    history_in_memory, town, folder, nextstop, tmp_path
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
    refusal = nextstop("recommend", "town", WARMED, "--new-only").err
    assert "without its weights" in refusal
    assert "nothing was packed" in nextstop("pack", tmp_path / "again", "-e", WARMED).out
    assert nextstop(*refusal.split("`")[1].split()[1:]).code == 0  # the remedy that it names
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
    monkeypatch.setattr("nextstop.models.training.pack.train", too_large)
    assert run_pack(tmp_path / "pack", device="cpu") == (1, 1)


def test_a_model_without_weights_is_packed_again_on_request(
    history_in_memory, without_charts, town, folder, nextstop
):
    for weights in (False, True):
        run_pack(folder, device="cpu", weights=weights)
        assert nextstop("unpack", folder).code == 0
        assert nextstop("recommend", "town", WARMED, "--new-only").code == (0 if weights else 1)
        assert "Packed" in nextstop("pack", folder, "-e", WARMED, "--retrain").out


def test_the_host_redoes_a_damaged_result_and_refuses_damaged_arrays(folder, capsys):
    run_pack(folder, device="cpu")
    outputs = next(folder.glob("results/*-model/outputs.safetensors"))
    whole = outputs.read_bytes()
    outputs.write_bytes(b"cut short")
    assert run_pack(folder, device="cpu") == (0, 0) and outputs.read_bytes() == whole
    outputs.unlink()
    log = next(folder.glob("logs/*"))
    log.write_bytes(log.read_bytes()[:-1] + b"\x02")
    assert run_pack(folder, device="cpu") == (1, 1)
    assert f"{log} is missing or damaged" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("module", "code", "message"),
    [
        ("torch", "__version__ = '2.4.1+cu121'", "torch 2.13 or later, not 2.4.1+cu121"),
        ("torch", "raise ImportError('no torch')", "torch 2.13 or later (no torch)"),
        ("sitecustomize", "import sys; sys.version_info = 3, 9", "Python 3.11 or later, not 3.9"),
    ],
)
def test_a_host_that_is_too_old_is_refused_in_a_sentence(tmp_path, module, code, message):
    (tmp_path / f"{module}.py").write_text(code)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    command, environment = [sys.executable, "-m", "nextstop.models", "."], {"PYTHONPATH": path}
    ran = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert ran.returncode == 1 and ran.stderr.startswith(f"Error: nextstop needs {message}")


def test_a_host_is_held_to_the_projects_own_requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lowest = {each.partition(",")[0] for each in project["dependencies"]}
    assert {"{}>={}.{}".format(name, *v) for name, v in requirements.PACKAGES.items()} <= lowest
    assert project["requires-python"].startswith(">={}.{}".format(*requirements.PYTHON))
