import shutil
import sqlite3
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import polars as pl
import pytest
import torch
from dagster import DagsterInstance
from hypothesis import settings
from sqlalchemy import Engine, event
from town import Town, command_line

from nextstop.assets import Workspace
from nextstop.assets.store.checks import Schema
from nextstop.models import NextstopError
from nextstop.pipelines.commands.runner import Runner
from nextstop.pipelines.history.instance import open_instance
from nextstop.pipelines.orchestration.events import _STAGES
from nextstop.pipelines.orchestration.metadata import describe
from nextstop.pipelines.orchestration.partitions import partition_key
from nextstop.pipelines.orchestration.resources import Options
from nextstop.pipelines.starting import collect_rarely

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")
collect_rarely()  # as the command line does
torch.set_num_threads(1)  # the models here are too small to gain from more


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.setenv("NEXTSTOP_HOME", str(tmp_path / "home"))
    for cluster in ("NEXTSTOP_REDIS", "NEXTSTOP_POSTGRES"):
        monkeypatch.delenv(cluster, raising=False)
    monkeypatch.setenv("DAGSTER_DISABLE_TELEMETRY", "1")
    torch.manual_seed(0)


@pytest.fixture(scope="session", autouse=True)
def _each_table_validated_once():
    """Hundreds of tests build the same small tables. One that has passed a schema passes again."""
    passed, validate = set(), Schema.validate.__func__

    def unless_passed(schema, table, *rest, **options):
        if not isinstance(table, pl.DataFrame) or len(table) > 20_000:
            return validate(schema, table, *rest, **options)
        if (key := (schema, sha256(table.serialize()).digest())) not in passed:
            validate(schema, table, *rest, **options)
            passed.add(key)
        return table

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Schema, "validate", classmethod(unless_passed))
        yield


@pytest.fixture
def workspace():
    return Workspace.open()


@pytest.fixture
def town(workspace, tmp_path):
    return Town(workspace, tmp_path)


@pytest.fixture
def nextstop(monkeypatch, capsys):
    return command_line(monkeypatch, capsys)


@pytest.fixture(scope="session")
def empty_history(tmp_path_factory):
    """Copying its tables is much quicker than creating them."""
    workspace = Workspace.open(tmp_path_factory.mktemp("empty"))
    open_instance(workspace).dispose()
    return workspace.root / "dagster"


@pytest.fixture
def instance(workspace, empty_history):
    """The workspace's Dagster instance, which has no runs yet."""
    shutil.copytree(empty_history, workspace.root / "dagster", dirs_exist_ok=True)
    with open_instance(workspace) as instance:
        yield instance


@pytest.fixture
def history_in_memory(monkeypatch):
    """Commands run on Dagster's ephemeral instance, for tests that do not look at the history.

    On disk, Dagster opens the database and compiles its SQL anew for each event.
    """
    with DagsterInstance.ephemeral() as instance:
        monkeypatch.setattr(Runner, "dagster", lambda _: instance)
        yield


@pytest.fixture
def without_dagster(monkeypatch, history_in_memory):
    """Commands build their stages directly, for tests of what they build and print.

    On data this small, a Dagster run costs as much as the work in it.
    """

    def execute(work, instance, on_epoch, **options):
        given = Options(**options) if work.experiment else Options(home=options["home"])
        try:
            tasks = given.tasks(partition_key(work.dataset, work.experiment), on_epoch, work.seeds)
            for stage in map(_STAGES.get, work.assets):
                describe(stage, [(task, stage.materialize(task)) for task in tasks])
        except (NextstopError, OSError) as error:
            return str(error)
        return None

    monkeypatch.setattr("nextstop.pipelines.orchestration.execute", execute)


@pytest.fixture
def without_charts(monkeypatch):
    """Drawing them is most of a report's time."""
    for name in ("learning_curves", "score_buckets", "distances", "map_of"):
        monkeypatch.setattr(f"nextstop.assets.report.charts.{name}", lambda *_: "data:,")


@event.listens_for(Engine, "connect")
def _without_waiting_for_the_disk(connection, _):
    """Dagster syncs its history after each event. No test cuts the power, so none needs that."""
    if isinstance(connection, sqlite3.Connection):
        with suppress(sqlite3.DatabaseError):  # some tests damage it
            (_, _, file), *_ = connection.execute("PRAGMA database_list").fetchall()
            if "dagster" in Path(file).parts:
                connection.execute("PRAGMA synchronous = OFF")
