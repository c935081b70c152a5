"""A model as a folder, and refitting on every event."""

import json
import shutil
import subprocess
import sys
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nextstop.assets import Recommender, export, recommend, stages
from nextstop.assets.serving import following
from nextstop.models import Fitted, NextstopError

USER = "sim-user-003"
LOAD = """
import sys
from nextstop.assets import Recommender
print(Recommender.load(sys.argv[1], "cpu").recommend(k=3).lists.write_csv(), end="")
assert "dagster" not in sys.modules
"""


def test_an_exported_folder_serves_anywhere_without_dagster(town, nextstop, tmp_path):
    town.build("tiny")
    expected = recommend(town.workspace, town.name, "tiny", k=3).lists.write_csv()
    assert nextstop("export", "town", "tiny", tmp_path / "out").code == 0
    assert str(tmp_path) not in (tmp_path / "out/manifest.json").read_text()
    copy = shutil.move(tmp_path / "out", tmp_path / "a [copy]")
    shutil.rmtree(town.workspace.root)
    town.file.unlink()
    assert subprocess.check_output([sys.executable, "-P", "-c", LOAD, copy], text=True) == expected


def test_every_kind_of_user_gets_one_list(town, tmp_path):
    place = town.events["place_id"].mode().min()
    town.append(f"brief,{place},Bar,0.01,-30.0,2024-03-01T10:00:00Z")
    town.build("most-visited")
    assert town.query("FROM splits WHERE user_id = 'brief'").is_empty()
    export(town.workspace, town.name, "most-visited", tmp_path / "out")
    model = Recommender.load(tmp_path / "out")
    lists = model.recommend([USER, "brief", "stranger", USER], k=1).lists
    assert lists.select("user_id", "fallback").rows() == [
        ("brief", False),
        (USER, False),
        ("stranger", True),
    ]
    assert lists["item_id"][0] == place
    assert model.recommend(USER, k=1).lists.equals(lists[1])


def test_later_calls_share_one_index_and_give_the_lists_of_a_first_call(
    town, tmp_path, monkeypatch
):
    town.build("tiny")
    export(town.workspace, town.name, "tiny", out := tmp_path / "out")
    calls = [[USER], [USER], ["sim-user-007", USER], [USER, "zz-stranger"], ["a-stranger"], []]
    expected = [Recommender.load(out).recommend(users, new_only=True).lists for users in calls]
    indexed, index = [], following.in_domains_of
    monkeypatch.setattr(
        following, "in_domains_of", lambda *own: indexed.append(len(own[1])) or index(*own)
    )
    model = Recommender.load(out)
    for users, lists in zip(calls, expected, strict=True):
        assert_frame_equal(model.recommend(users, new_only=True).lists, lists, abs_tol=1e-5)
    assert indexed == [len(town.events.filter(user_id=USER)), len(town.events)]


def test_without_its_events_a_folder_serves_histories_alone(town, tmp_path):
    town.build("tiny")
    export(town.workspace, town.name, "tiny", tmp_path / "out", events=False)
    model = Recommender.load(tmp_path / "out")
    with pytest.raises(NextstopError, match="give a history"):
        model.recommend()
    assert model.recommend(history=town.file).lists.equals(
        recommend(town.workspace, town.name, "tiny").lists
    )


def test_a_folder_that_is_damaged_newer_or_in_use_is_refused_by_name(town, tmp_path):
    town.build("popular")
    export(town.workspace, town.name, "popular", out := tmp_path / "out")
    with pytest.raises(NextstopError, match="out is in use"):
        export(town.workspace, town.name, "popular", out)
    (out / "model/weights.safetensors").write_bytes(b"cut")
    with pytest.raises(NextstopError, match=r"weights\.safetensors is missing or damaged"):
        Recommender.load(out)
    for version, message in ((99, "Upgrade"), (1, "damaged")):
        (out / "manifest.json").write_text(json.dumps({"format_version": version}))
        with pytest.raises(NextstopError, match=rf"manifest\.json.*{message}"):
            Recommender.load(out)


def test_a_refit_learns_the_held_out_events_and_changes_no_metric(town, tmp_path):
    late = town.events.filter(user_id=USER).tail(1)["utc_time"][0]
    for day in range(1, 3):
        town.append(f"{USER},opened-late,Bar,0.01,-30.0,{late + timedelta(day):%FT%TZ}")
    town.build("popular")
    metrics = town.query("FROM metrics")

    def score(lists):
        return lists.filter(item_id="opened-late")["score"].item()

    assert score(recommend(town.workspace, town.name, "popular", users=[USER], k=99).lists) == 0
    town.configure(refit=True)
    assert town.stale() == ["recommendations"]
    assert "stale" in recommend(town.workspace, town.name, "popular").warnings[0]
    town.build("popular")
    assert town.query("FROM metrics").equals(metrics)
    assert export(town.workspace, town.name, "popular", tmp_path / "out") == []
    assert score(Recommender.load(tmp_path / "out").recommend([USER], k=99).lists) == 2


@pytest.mark.parametrize(
    ("name", "tables"),
    [
        ("tiny@warmup_epochs=2", {}),
        ("dropoutnet@width=4@hidden=4@epochs=2@min_steps=2", {"split": {"method": "cold-users"}}),
        (
            "tiny@pretrain_epochs=2@warmup_epochs=1",
            {"domains": {"by": "category", "target": ["Café", "Restaurant", "Bar"]}},
        ),
    ],
)
def test_a_refit_runs_to_the_epoch_that_validation_kept(town, name, tables):
    town.configure(refit=True, **tables)
    town.build(name)
    first, again = (
        Fitted.load(stage.fresh(town.task(name)).folder / "model")
        for stage in (stages.TRAINED_MODEL, stages.RECOMMENDATIONS)
    )
    assert len(again.epochs) == again.best_epoch == first.best_epoch
    assert again.epochs[0].targets > first.epochs[0].targets
    stored = town.query("SELECT user_id, rank, item_id FROM recommendations")
    served = recommend(town.workspace, town.name, name).lists.select(pl.col(stored.columns))
    assert served.equals(stored)


def test_users_and_histories_come_as_python_has_them(town):
    town.append(f"7,{town.events['place_id'].mode().min()},Bar,0.01,-30.0,2024-03-01T10:00:00Z")
    town.build("most-visited")

    def lists(**options):
        return recommend(town.workspace, town.name, "most-visited", k=1, **options).lists

    everyone, ids = lists(), pl.Series(["7", USER])
    assert set(everyone["user_id"]) == {*town.events["user_id"], "7"}
    assert lists(users=[]).equals(everyone.clear())
    assert lists(users=7).equals(everyone.filter(user_id="7"))
    assert lists(users=ids).equals(everyone.filter(pl.col("user_id").is_in(ids.implode())))
    assert lists(history=town.events.filter(user_id=USER)).equals(everyone.filter(user_id=USER))


def test_a_refitted_export_without_events_holds_no_ones_list(town, tmp_path):
    town.configure(refit=True)
    town.build("most-visited")
    export(town.workspace, town.name, "most-visited", tmp_path / "out", events=False)
    assert {file.stem for file in (tmp_path / "out").glob("*.parquet")} == {"items", "users"}


@pytest.mark.parametrize("trained_with_domains", [False, True])
def test_the_last_good_model_outlives_a_change_of_domains(town, trained_with_domains):
    path = town.workspace.dataset_path(town.name)
    settings = [path.read_text()]
    town.configure(domains={"by": "category", "target": town.events["category"].mode().min()})
    settings.insert(not trained_with_domains, path.read_text())
    found = []
    for text, experiments in zip(settings, (["item-knn"], []), strict=True):
        path.write_text(text)
        town.build(*experiments)
        for history in (None, town.file):
            found.append(recommend(town.workspace, town.name, "item-knn", history=history).lists)
    assert not found[0]["fallback"].all() and all(each.equals(found[0]) for each in found)
