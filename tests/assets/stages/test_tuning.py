"""Searches: what they may read, how they resume, and how workers and a GPU host share them."""

import json

import polars as pl
import pytest
from safetensors.numpy import load_file
from support import StopError
from town import Town

from nextstop.assets import Workspace, clean
from nextstop.assets.stages import TRAINED_MODEL, TRIAL, TUNED_SETTINGS, recipe_of, standings
from nextstop.assets.stages.tuning import trial_tasks
from nextstop.assets.stages.tuning.proposals import importances, propose
from nextstop.models import Recipe, SettingError, Span
from nextstop.models.training import Trial, run_pack
from nextstop.pipelines import Observer, Request, pack, run, unpack

TUNED = "tiny@blocks=1@epochs=5@trials=12"
FOUND = "SELECT trial, state, value, epochs, is_best, settings FROM trials"


def searched(town, name=TUNED, **options):
    """The table of a search's trials, without their times."""
    town.build()
    return (
        TUNED_SETTINGS.materialize(town.task(name, **options))
        .result.table("trials")
        .drop("seconds")
    )


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    town = Town(Workspace.open(folder / "home"), folder)
    return town, searched(town)


def test_the_first_trial_is_the_defaults_and_the_best_one_is_trained(unbroken):
    town, trials = unbroken
    town.build(TUNED, "tiny@blocks=1@epochs=5")
    valid = "part = 'valid' AND slice = 'all' AND metric = 'ndcg' AND k = 10"
    values = dict(town.query(f"SELECT experiment, value FROM metrics WHERE {valid}").rows())
    best = trials.row(by_predicate=pl.col("is_best"), named=True)
    assert values["tiny@blocks=1@epochs=5"] == pytest.approx(trials["value"][0])
    assert values[TUNED] == pytest.approx(best["value"]) and best["value"] > trials["value"][0]
    assert "pruned" in trials["state"] and trials.filter(state="pruned")["epochs"].max() < 5
    settings = json.loads(best["settings"])
    assert {"model.width", "model.blocks"}.isdisjoint(settings)  # the user has given these
    task = town.task(TUNED, seed=1)
    assert recipe_of(task).training.learning_rate == settings["training.learning_rate"]
    # The same settings by name are the same training, so the best trial's weights must be its own.
    by_name = "@".join(["tiny@blocks=1@epochs=5", *(f"{k}={v}" for k, v in settings.items())])
    kept = TRAINED_MODEL.require(town.task(TUNED))
    kept.redo()
    town.build(by_name)
    again = TRAINED_MODEL.require(town.task(by_name))
    assert (again.fingerprint, again.weights) == (kept.fingerprint, kept.weights)
    assert town.query(FOUND).rows() == trials.drop("reason").rows()


def test_no_test_row_is_read(town, unbroken):
    """The test events are shuffled among the users. Every trial must then end as before."""
    town.build()
    test = town.query("SELECT user_id, timestamp FROM splits WHERE part = 'test'")
    user, item, *about, time = town.events.columns
    when = pl.col(time) if town.events[time].dtype.is_temporal() else pl.col(time).str.to_datetime()
    keys = pl.struct(user_id=user, timestamp=when.dt.cast_time_unit("us"))
    is_test = town.events.select(keys.is_in(test.to_struct().implode())).to_series()
    shuffled = town.events.filter(is_test).with_columns(pl.col(item, *about).reverse())
    assert len(shuffled) == len(test) > 30
    pl.concat([town.events.filter(~is_test), shuffled]).write_csv(town.file)
    assert searched(town).equals(unbroken[1])
    ranked = "SELECT item_id FROM splits WHERE part = 'test'"
    assert not town.query(ranked).equals(unbroken[0].query(ranked))


def test_a_killed_search_resumes_and_a_longer_one_adds_to_it(town, unbroken):
    heard = []

    def listen(key, recipe, epoch):
        heard.append((key.seed, epoch.epoch))
        if heard == [*((n, e) for n in (0, 1) for e in range(1, 6)), (2, 1), (2, 2)]:
            raise StopError

    with pytest.raises(StopError):
        searched(town, TUNED.replace("=12", "=3"), on_epoch=listen)
    assert [each.state for each in standings(town.dataset)] == ["unfinished"]
    clean(town.workspace)
    assert searched(town, on_epoch=listen).equals(unbroken[1])
    assert heard[12] == (2, 3) and len(heard) == len(set(heard))


@pytest.mark.slow
def test_two_jobs_share_the_trials_and_find_what_one_alone_does(town, unbroken):
    class Listener(Observer):
        def epoch(self, work, seed, recipe, epoch):
            heard.setdefault(work.seeds, set()).add(seed)

    heard = {}
    assert run(town.workspace, "town", Request(TUNED), jobs=2, observer=Listener()).failures == []
    assert town.query(FOUND).rows() == unbroken[1].drop("reason").rows()
    first, second = heard.values()
    assert first | second == set(range(12)) and not first & second


def test_a_worker_passes_over_a_trial_that_another_has_taken(town):
    town.build()
    heard, name = [], TUNED.replace("=12", "=3")
    taken = trial_tasks(town.task(name))[1]
    with town.workspace.store.lock(TRIAL.key(taken), f"{TRIAL.fingerprint(taken)}.claim"):
        searched(town, name, on_epoch=lambda key, *_: heard.append(key.seed))
    assert list(dict.fromkeys(heard)) == [0, 2, 1]


def test_trials_go_to_a_gpu_host_without_the_test_rows(
    town, tmp_path, without_dagster, without_charts, monkeypatch
):
    request, folder = Request([TUNED], seeds=2), tmp_path / "pack"
    assert pack(town.workspace, folder, "town", request) == 12
    (log,) = (folder / "logs").iterdir()
    assert set(load_file(log)["part"]) == {0, 1}
    assert run_pack(folder, device="cpu") == (0, 0)
    with monkeypatch.context() as patch:
        patch.setattr("nextstop.assets.stages.fitting.train", None)
        assert "Pack or run it again" in unpack(town.workspace, folder).warnings[0]
        assert pack(town.workspace, folder, "town", request) == 2
        assert run_pack(folder, device="cpu") == (0, 0)
        board = unpack(town.workspace, folder).reports["town"].leaderboard
    assert board.select("experiment", "seeds").rows() == [(TUNED, 2)]
    assert set(town.query(FOUND)["state"]) == {"complete", "pruned"}


def test_every_arm_gets_the_same_trials_and_the_report_shows_them(town, without_dagster):
    arms = 'Counts = "popular"\nNear = "nearest-popular"\nAlike = "item-knn"'
    (town.workspace.root / "studies/mine.toml").write_text(f'reference = "Counts"\n[arms]\n{arms}')
    summary = run(town.workspace, "town", Request(study="mine", trials=9))
    assert summary.failures == [] and summary.study == "mine @trials=9"
    counts = town.query("SELECT experiment, count(*) FROM trials GROUP BY ALL ORDER BY ALL")
    assert counts.rows() == [("item-knn@trials=9", 9), ("nearest-popular@trials=9", 9)]
    page = summary.reports["town"].path.read_text()
    assert "Which settings mattered" in page and "<td>model.reach_km</td>" in page
    TUNED_SETTINGS.require(town.task("item-knn@trials=9")).path("trials").write_bytes(b"")
    assert [str(work) for work in run(town.workspace).done].count("town: item-knn@trials=9") == 1
    assert len(town.query(FOUND)) == 18


def test_the_sampler_homes_in_and_the_setting_that_matters_is_named():
    recipe, trials = Recipe.resolve("sasrec"), []
    space = {
        "model.dropout": Span(0.0, 0.9),
        "model.blocks": [1, 2, 3],
        "model.offset": Span(-9.0, -5.0),
    }
    for number in range(40):
        settings = propose(recipe, space, number, trials)
        trials.append(
            Trial(settings, "complete", 1 - abs(settings.get("model.dropout", 0.3) - 0.8))
        )
    assert sum(each.value for each in trials[20:]) / 20 > 0.8  # random ones would have 0.64
    shares = importances(recipe, space, trials)
    assert max(shares, key=shares.get) == "model.dropout" and sum(shares.values()) == pytest.approx(
        1
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tiny@trials=0", "from 1 to 500"),
        ("tiny@trials=many", "not 'many'"),
        ("popular@trials=5", "no settings left to tune"),
        ("ease@penalty=3@trials=5", "no settings left to tune"),
    ],
)
def test_a_search_that_makes_no_sense_is_refused(town, name, message):
    with pytest.raises(SettingError, match=message):
        town.task(name)
