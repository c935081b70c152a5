"""What earlier releases offered and stored, held against the present code."""

import tarfile

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from release import RELEASES, answers, atoms, best_scores, http_answers, interface, server_of

from nextstop.assets import Database, Recommender, Workspace, champion, promote, unpin
from nextstop.models import Fitted
from nextstop.pipelines import Observer, Request, check, run, unpack

CLOSE = {"rel_tol": 1e-4, "abs_tol": 1e-5}  # another processor rounds differently
REPORT_TABLES = "leaderboard", "studies"


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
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


def assert_recorded(found, folder):
    """A table may have gained columns, after those that it had."""
    for path in folder.iterdir():
        then = pl.read_parquet(path)
        assert_frame_equal(found[path.stem][:, : then.width], then, **CLOSE)


def test_its_workspace_opens_whole_and_only_a_rebuilt_model_trains_again(
    release, stored, history_in_memory, without_charts
):
    workspace = Workspace.open(stored / "workspace")
    assert_recorded(found := answers(workspace), stored / "answers")
    reported = min((stored / "workspace/store/city/report").glob("*/studies.parquet")).parent
    columns = {n: list(pl.read_parquet_schema(reported / f"{n}.parquet")) for n in REPORT_TABLES}
    assert found["served"]["dataset"].n_unique() == 5
    assert check(workspace).failures == []
    summary = run(workspace)
    trained = {work.experiment.partition("@")[0] for work in summary.done if work.experiment}
    assert summary.failures == [] and trained == ({"habit"} if release.name == "0.1.0" else set())
    assert all(report.champion for report in summary.reports.values())
    assert summary.reports["city"].studies["arm"].to_list() == ["Counts", "Mine"]
    for name, then in columns.items():
        then = [each for each in then if each not in ("variant", "track", "lead_minutes")]
        assert getattr(summary.reports["city"], name).columns[: len(then)] == then


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda path: path.name)  # 0.1.0 had no server
def test_its_server_answers_as_it_did_and_its_live_events_reach_the_next_run(
    stored, without_dagster, without_charts
):
    workspace = Workspace.open(stored / "serving")
    served = http_answers(workspace)
    assert_recorded(answers(workspace) | {"http": served}, stored / "serving-answers")
    assert served.filter("fallback")["user"].unique().to_list() == ["43"]
    assert check(workspace).failures == []

    def events():
        return Database(workspace).query("SELECT count(*) FROM events").item()

    pinned, before = champion(workspace, "town"), events()
    unpin(workspace, "town")
    assert run(workspace, "town", Request(pinned.experiment), device="cpu").failures == []
    assert events() == before + 1 and champion(workspace, "town").name != pinned.name


def test_one_of_its_models_is_served_without_a_run(stored):
    workspace = Workspace.open(stored / "workspace")
    promoted = promote(workspace, "city", "mine")
    then = pl.read_parquet(stored / "answers/served.parquet").filter(
        experiment="mine", user_id="42"
    )
    with server_of(workspace, "city") as client:
        answer = client.get("/v1/city/recommendations?user=42&k=3").json()
    assert answer["model"] == promoted.name
    assert [item["score"] for item in answer["items"]] == pytest.approx(list(then["score"]), 1e-4)


def test_its_exported_model_serves_the_same_lists(stored):
    served = pl.read_parquet(stored / "answers/served.parquet")
    then = served.filter(pl.col("experiment").str.starts_with("habit")).select("user_id", "score")
    lists = Recommender.load(stored / "exported", "cpu").recommend(k=3).lists
    assert_frame_equal(lists.select(then.columns), then, **CLOSE)


def test_its_pack_is_unpacked(stored, without_dagster):
    summary = unpack(Workspace.open(stored / "workspace"), stored / "pack")
    assert summary.failures == [] and summary.done[0].experiment.startswith("sasrec+dns")


def test_its_stopped_training_goes_on(stored, without_dagster, without_charts):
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
