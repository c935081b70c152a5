"""Dagster's own files: damaged, edited, on a full disk, or at an odd path."""

import shutil
import sqlite3
import tempfile
from dataclasses import replace

import dagster as dg
import pytest
from services import ODD
from town import Town

from nextstop.assets import Workspace
from nextstop.models import NextstopError
from nextstop.pipelines.history import damage
from nextstop.pipelines.history.instance import open_instance, repair_run_logs
from nextstop.pipelines.orchestration import resources
from nextstop.pipelines.orchestration.executing import execute
from nextstop.pipelines.plan import data_work


def overwrite(path, start, content):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(content)


def first_step(town):
    return replace(data_work(town.dataset), assets=("raw_events",))


HARMS = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "header": lambda path: overwrite(path, 0, b"\xff" * 20),
    "page": lambda path: overwrite(path, 4096, bytes(4096)),
    # SQLite's own check passes this one.
    "record": lambda path: overwrite(path, path.read_bytes().rindex(b'"__class__"'), b"x" * 11),
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Dagster's folder after one run."""

    @dg.asset
    def anything(): ...

    workspace = Workspace.open(tmp_path_factory.mktemp("sound"))
    with open_instance(workspace) as instance:
        dg.materialize([anything], instance=instance)
    return workspace.root / "dagster"


@pytest.fixture
def home(sound, workspace):
    return shutil.copytree(sound, workspace.root / "dagster")


def test_each_kind_of_damage_is_found(sound, tmp_path):
    databases = sorted((sound / "history").rglob("?*.db"))
    assert [damage.damage_of(path) for path in databases] == [None] * 3
    for database in databases:
        for name, harm in HARMS.items():
            harm(copy := shutil.copy(database, tmp_path / f"{name}-{database.name}"))
            assert damage.damage_of(copy), copy
    sqlite3.connect(tmp_path / "half.db").execute("CREATE TABLE runs (id)").connection.close()
    assert "no such table" in damage.damage_of(tmp_path / "half.db")


@pytest.mark.parametrize(
    ("file", "runs"),
    [("history/runs.db", 0), ("history/runs/index.db", 0), ("schedules/schedules.db", 1)],
)
def test_a_damaged_database_is_named_and_kept(workspace, home, file, runs, capsys):
    HARMS["truncated"](home / file)
    left = (home / file).read_bytes()
    (home / ".draft/history").mkdir(parents=True)  # as a kill in an earlier repair leaves it
    instance = open_instance(workspace)
    assert (instance.get_runs_count(), instance.all_instigator_state()) == (runs, [])
    assert f"{home / file} is damaged" in capsys.readouterr().err
    assert [path.read_bytes() for path in home.glob(f"damaged/*/{file}")] == [left]
    open_instance(workspace)
    assert capsys.readouterr().err == ""


def test_a_damaged_log_costs_only_that_log(workspace, home, capsys):
    instance = open_instance(workspace)
    (run_id,) = instance.get_run_ids()
    HARMS["header"](home / f"history/runs/{run_id}.db")
    repair_run_logs(workspace, instance)
    assert f"{run_id}.db is damaged" in capsys.readouterr().err
    assert instance.all_logs(run_id) == [] and instance.get_runs_count() == 1


def test_a_damaged_log_of_observations_stops_no_run(town, home, capsys):
    HARMS["header"](home / "history/runs/.db")
    assert execute(first_step(town), instance := open_instance(town.workspace), None) is None
    assert ".db is damaged" in capsys.readouterr().err and instance.get_runs_count() == 2


def test_a_run_goes_on_when_the_history_is_damaged_under_it(town, home, monkeypatch, capsys):
    tasks, harms = resources.Options.tasks, [HARMS["header"]]

    def harmful(*arguments):
        while harms:
            harms.pop()(home / "history/runs/index.db")
        return tasks(*arguments)

    monkeypatch.setattr(resources.Options, "tasks", harmful)
    assert execute(first_step(town), open_instance(town.workspace), None) is None
    told = capsys.readouterr().err
    assert "index.db is damaged" in told and "Traceback" not in told
    assert "raw_events" not in town.stale()


def test_a_full_disk_is_named_and_not_taken_for_damage(workspace, home, monkeypatch):
    def fill(_):
        connection = sqlite3.connect(":memory:")
        connection.executescript("PRAGMA max_page_count = 1; CREATE TABLE more (id)")

    monkeypatch.setattr(damage, "_read_all", fill)
    with pytest.raises(NextstopError, match="The disk is full"):
        open_instance(workspace)
    assert not (home / "damaged").exists()


def test_damaged_settings_give_way_to_the_defaults(workspace, home, capsys):
    path = home / "dagster.yaml"
    defaults = path.read_text()
    for harm in ("deleted", "emptied", "truncated", "header"):
        HARMS[harm](path)
        assert not open_instance(workspace).telemetry_enabled
        assert path.read_text() == defaults
        assert (str(path) in capsys.readouterr().err) == (harm != "deleted")
    assert len([*home.glob("damaged/*/dagster.yaml")]) == 3


def test_edited_settings_are_kept_or_refused_by_name(workspace, home):
    path = home / "dagster.yaml"
    path.write_text("concurrency:\n  runs:\n    max_concurrent_runs: 4")
    instance = open_instance(workspace)
    assert instance.get_concurrency_config().run_queue_config.max_concurrent_runs == 4
    assert not instance.telemetry_enabled
    for text, words in {
        "concurrency: [": "line 1",
        "- a list": "name: value",
        "concurency: {}": "concurency",
        "compute_logs:\n  module: nowhere\n  class: Logs": "nowhere",
        "telemetry: 1": "Keep telemetry off",
    }.items():
        path.write_text(text)
        with pytest.raises(NextstopError, match=f"(?s){path} is not valid.*{words}"):
            open_instance(workspace)
        assert path.read_text().startswith(text)


def test_any_path_keeps_its_settings_and_its_history(tmp_path, monkeypatch):
    for folder in ("user", "temporary", "above"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    town = Town(Workspace.open(tmp_path / "above" / ODD), tmp_path)
    instance = open_instance(town.workspace)
    assert not instance.telemetry_enabled
    assert instance.get_concurrency_config().run_queue_config.max_concurrent_runs == 1
    assert execute(first_step(town), instance, None, home=str(town.workspace.root)) is None
    assert (town.workspace.root / f"dagster/history/runs/{instance.get_run_ids()[0]}.db").exists()
    assert [*(tmp_path / "above").iterdir()] == [town.workspace.root]
    assert not [*(tmp_path / "user").iterdir()]

    next((tmp_path / "temporary").iterdir()).chmod(0o777)
    with pytest.raises(NextstopError, match="only you can write"):
        open_instance(town.workspace)
