"""`blend` as an experiment of a workspace."""

import pytest

from nextstop.assets import Recommender, champion, export, promote, recommend
from nextstop.assets.stages import RECOMMENDATIONS, TRAINED_MODEL, standings
from nextstop.models import Fitted, SettingError
from nextstop.pipelines import Request, run

LISTED = ["blend", "most-visited", "nearest-popular", "tiny", "most-visited-now", "blend-now"]


def members(town, name):
    return [each.name for each in town.dataset.experiment(name).members]


def test_its_members_are_the_datasets_experiments_that_its_track_allows(town):
    town.configure(experiments=LISTED)
    assert members(town, "blend") == ["most-visited", "nearest-popular", "tiny"]
    assert members(town, "blend-now") == [
        "most-visited",
        "nearest-popular",
        "tiny",
        "most-visited-now",
    ]
    passed_on = ["most-visited", "nearest-popular@trials=3", "tiny@epochs=1@trials=3"]
    assert members(town, "blend@most_members=2@epochs=1@trials=3") == passed_on
    found, _ = Request(["blend"], overrides=["epochs=1"], trials=3, seeds=2).resolve(town.dataset)
    assert [each.name for each in found] == [*passed_on, "blend@epochs=1@trials=3"]
    assert {each.seeds for each in found} == {(0, 1)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('members = ["mix"]\n[model]\nname = "blend"', "mix cannot be a member"),
        ('members = ["habit-now"]\n[model]\nname = "blend"', "blend-now takes those"),
        ('members = ["popular"]\n[model]\nname = "ease"', "no blend, so it takes no members"),
        ('members = ["tricdr"]\n[model]\nname = "blend"', "the member tricdr needs two domains"),
    ],
)
def test_members_that_cannot_serve_are_refused(town, text, message):
    (town.workspace.root / "experiments/mix.toml").write_text(text)
    with pytest.raises(SettingError, match=message):
        town.dataset.experiment("mix")


def test_it_can_be_the_champion_and_goes_stale_with_a_member(
    town, without_dagster, without_charts, tmp_path
):
    town.configure(experiments=["blend", "most-visited", "nearest-popular@trials=2", "tiny"])
    report = run(town.workspace).reports["town"]
    valid = dict(report.leaderboard.select("experiment", "valid").rows())
    assert valid["blend"] == pytest.approx(max(valid.values()))
    assert "It has kept most-visited" in report.path.read_text()
    promote(town.workspace, "town", "blend")
    assert champion(town.workspace, "town").experiment == "blend"
    stored = town.query("SELECT item_id FROM recommendations WHERE experiment = 'blend'")
    export(town.workspace, "town", "blend", tmp_path / "exported")
    for served in (
        recommend(town.workspace, "town"),
        Recommender.load(tmp_path / "exported").recommend(),
    ):
        assert served.lists["item_id"].to_list() == stored["item_id"].to_list()
    assert all(map(TRAINED_MODEL.fresh, [task := town.task("blend"), *task.members()]))
    path = town.workspace.root / "experiments/tiny.toml"
    path.write_text(path.read_text().replace("epochs = 3", "epochs = 2"))
    assert [s.experiment for s in standings(town.dataset) if s.state == "stale"] == [
        "blend",
        "tiny",
    ]


def test_built_alone_it_trains_its_members_and_refits_them_under_its_weights(town):
    town.configure(experiments=["most-visited", "item-knn@trials=2"], refit=True)
    town.build("blend")
    task = town.task("blend")
    learnt, refitted = (
        Fitted.load(s.require(task).folder / "model").model
        for s in (TRAINED_MODEL, RECOMMENDATIONS)
    )
    assert refitted.weights.equal(learnt.weights)
    events = town.query("SELECT count(*) FROM splits").item()
    assert refitted.members[0].popularity.sum() == events > learnt.members[0].popularity.sum()
    assert all(map(TRAINED_MODEL.fresh, task.members()))
