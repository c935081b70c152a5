"""What earlier releases offered and stored, held against the present code."""

import tarfile

import numpy as np
import polars as pl
import pytest
from pages import ROOT
from polars.testing import assert_frame_equal
from release import answers, atoms, best_scores, interface

from nextstop.assets import Database, Recommender, Workspace
from nextstop.models import Fitted
from nextstop.pipelines import Observer, Request, check, run, unpack

CLOSE = {"rel_tol": 1e-4, "abs_tol": 1e-5}  # another processor rounds differently
REPORT_TABLES = "leaderboard", "studies"


@pytest.fixture(params=sorted((ROOT / "tests/releases").iterdir()), ids=lambda path: path.name)
def release(request):
    return request.param


@pytest.fixture
def stored(release, tmp_path):
    with tarfile.open(release / "stored.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def test_its_interface_is_still_there(release):
    promised = atoms((release / "interface.txt").read_text("utf-8").splitlines())
    assert ("view metrics", "value") in promised
    assert promised - atoms(interface()) == set()


def test_its_workspace_opens_whole_and_only_the_rebuilt_habit_trains_again(stored):
    workspace = Workspace.open(stored / "workspace")
    found = answers(workspace)
    for path in (stored / "answers").iterdir():
        then = pl.read_parquet(path)
        assert_frame_equal(found[path.stem][:, : then.width], then, **CLOSE)
    reported = max((stored / "workspace/store/city/report").iterdir())
    columns = {n: list(pl.read_parquet_schema(reported / f"{n}.parquet")) for n in REPORT_TABLES}
    assert found["served"]["dataset"].n_unique() == 5
    assert check(workspace).failures == []
    summary = run(workspace)
    trained = {work.experiment.partition("@")[0] for work in summary.done if work.experiment}
    assert summary.failures == [] and trained <= {"habit"}
    assert all(report.champion for report in summary.reports.values())
    assert summary.reports["city"].studies["arm"].to_list() == ["Counts", "Mine"]
    for name, then in columns.items():
        then = [column for column in then if column not in ("variant", "track", "lead_minutes")]
        assert getattr(summary.reports["city"], name).columns[: len(then)] == then


def test_its_exported_model_serves_the_same_lists(stored):
    served = pl.read_parquet(stored / "answers/served.parquet")
    then = served.filter(pl.col("experiment").str.starts_with("habit")).select("user_id", "score")
    lists = Recommender.load(stored / "exported", "cpu").recommend(k=3).lists
    assert_frame_equal(lists.select(then.columns), then, **CLOSE)


def test_its_pack_is_unpacked(stored, history_in_memory):
    summary = unpack(Workspace.open(stored / "workspace"), stored / "pack")
    assert summary.failures == [] and summary.done[0].experiment.startswith("sasrec+dns")


def test_its_stopped_training_goes_on(stored):
    class Listener(Observer):
        def epoch(self, work, seed, recipe, epoch):
            heard.append(epoch.epoch)

    workspace, heard = Workspace.open(stored / "stopped"), []
    stopped = Database(workspace).query("SELECT experiment FROM stale").item()
    summary = run(workspace, "city", Request(stopped), device="cpu", observer=Listener())
    assert (summary.failures, heard) == ([], [2])


def test_each_of_its_models_scores_as_it_did(stored):
    folders = sorted((stored / "models").iterdir())
    assert len(folders) >= 30
    for folder in folders:
        scores = best_scores(folder.name, Fitted.load(folder).model)
        then = np.loadtxt(folder / "scores.txt")
        np.testing.assert_allclose(scores, then, 1e-3, 1e-4, err_msg=folder.name)
