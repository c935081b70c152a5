"""Data on which a figure could be wrong without anyone noticing."""

import numpy as np
import polars as pl
import pytest

from nextstop.assets import add_dataset, stages
from nextstop.assets.stages.splits import load_log
from nextstop.assets.store.stage import Task
from nextstop.models import Fitted, SettingError
from nextstop.pipelines import run

BRIEF = "@width=8@window=8@epochs=1@min_steps=2"


def without_a_position(town, place):
    lost = pl.col("place_id") == place
    degrees = (pl.when(~lost).then(name).alias(name) for name in ("latitude", "longitude"))
    town.events.with_columns(degrees).write_csv(town.file)


def test_an_item_without_a_position_leaves_the_others_theirs(town):
    town.build()
    whole = load_log(stages.SPLITS.fresh(town.task())).catalogue.coordinates
    pairs = town.query("SELECT sum(pairs) FROM distances").item()
    without_a_position(town, place := town.query("FROM items")["item_id"][3])
    town.build(f"habit{BRIEF}", "nearest-popular", "tiny")
    folder = stages.TRAINED_MODEL.fresh(town.task(f"habit{BRIEF}")).folder
    model, whole[3] = Fitted.load(folder / "model").model, np.nan
    np.testing.assert_array_equal(model.catalogue.coordinates, whole)
    assert "distance" in model.discovery.groups
    assert 0.5 * pairs < town.query("SELECT sum(pairs) FROM distances").item() < pairs
    assert f"such as {place!r}, have no position" in town.report()[0].facts["warnings"][-1]


@pytest.mark.parametrize(
    ("fault", "redone", "kept"),
    [
        ("position", ["habit", "sasrec+familiar"], ["sasrec+dns", "habit+dns@distance=false"]),
        ("cold", ["bpr-mf", "dropoutnet@teacher=lightgcn"], ["wmf", "dropoutnet"]),
        (None, [], ["habit", "bpr-mf"]),
    ],
)
def test_only_results_that_were_wrong_get_another_fingerprint(
    town, monkeypatch, fault, redone, kept
):
    def fingerprints():
        return {name: stages.TRAINED_MODEL.fingerprint(town.task(name)) for name in redone + kept}

    if fault == "position":
        without_a_position(town, town.events["place_id"].mode().min())
    elif fault == "cold":
        town.configure(split={"method": "cold-items"})
    town.build()
    now = fingerprints()
    monkeypatch.setattr("nextstop.assets.stages.fitting.corrections", lambda *_: [])
    assert [name for name, then in fingerprints().items() if then != now[name]] == redone


def timed_log(path, rows):
    """One row an hour, in the order of `rows`, each a user and an item."""
    hours = pl.datetime(2024, 1, 1) + pl.duration(hours=pl.int_range(pl.len()))
    pl.DataFrame(rows, ["user", "item"], orient="row").with_columns(time=hours).write_csv(path)
    return path


def split_of(workspace, name):
    task = Task(workspace.dataset(name))
    for stage in stages.DATA_STAGES:
        stage.materialize(task)
    return stages.SPLITS.fresh(task).table("splits").sort("timestamp")


# Eight rows train. `rare` has one of them, and reaches two only after the cut.
PAST = [(u, i) for u in "ab" for i in "xy"] + [("a", "x"), ("b", "y"), ("a", "y"), ("b", "rare")]
BY_TIME = {"split.method": "global-time", "filter.core": 2, "split.ratios": [2, 1, 1]}


def test_under_global_time_a_new_dataset_is_filtered_on_its_training_rows(workspace, tmp_path):
    future = [("a", "rare"), ("a", "x"), ("c", "x"), ("c", "y")]
    future += [("b", "new"), ("a", "new"), ("b", "x"), ("a", "y")]
    file = timed_log(tmp_path / "log.csv", PAST + future)
    add_dataset(workspace, "new", file, settings=BY_TIME)
    assert split_of(workspace, "new").select("user_id", "item_id", "part").rows() == [
        *((*row, "train") for row in PAST[:7]),
        ("a", "x", "valid"),
        ("b", "x", "test"),
        ("a", "y", "test"),
    ]
    add_dataset(workspace, "old", file, settings=BY_TIME | {"filter.scope": "all"})
    assert set(split_of(workspace, "old")["item_id"]) == {"x", "y", "rare", "new"}


@pytest.mark.parametrize("count", ["events", "distinct"])
def test_what_happens_after_the_cut_changes_no_training_row(workspace, tmp_path, count):
    random, trained = np.random.default_rng(0), []
    past = random.integers(0, [12, 25], (150, 2)).tolist()
    for name in ("one", "other"):
        file = timed_log(tmp_path / name, past + random.integers(0, [15, 30], (150, 2)).tolist())
        add_dataset(
            workspace, name, file, settings=BY_TIME | {"filter": {"core": 5, "count": count}}
        )
        rows = split_of(workspace, name)
        trained.append(rows.filter(part="train"))
        assert set(rows["item_id"]) == set(trained[-1]["item_id"])
    assert 0 < len(trained[0]) < 150 and trained[0].equals(trained[1])


@pytest.mark.parametrize(("scope", "said"), [(None, "all rows"), ("training", "training rows")])
def test_the_report_says_which_rows_the_filter_counted(town, without_charts, scope, said):
    rules = {"core": 2, "min_length": 10} | ({"scope": scope} if scope else {})
    town.configure(split={"method": "global-time"}, filter=rules)
    town.build()
    assert f"the filter counted <b>{said}" in town.report()[1].lower()


def test_a_scope_that_the_split_cannot_honour_is_refused(town):
    town.configure(filter={"scope": "training"})
    with pytest.raises(SettingError, match="is for the split global-time"):
        town.build()


@pytest.mark.parametrize("users", [1, 9])
def test_too_few_users_get_no_interval_and_no_clear_difference(
    workspace, tmp_path, users, without_dagster, without_charts, nextstop
):
    rows = [(user, f"{user}-{item}") for user in range(users) for item in [0] * 30 + [1] * 20]
    settings = {"experiments": ["popular", "most-visited"], "repeats": True}
    add_dataset(workspace, "few", timed_log(tmp_path / "log.csv", rows), settings=settings)
    report = run(workspace).reports["few"]
    assert "too few users to tell" in report.verdict and "clear" not in report.verdict
    bounds = report.leaderboard.select("low", "high", "difference_low", "difference_high")
    assert bounds.count().row(0) == (0, 0, 0, 0) and report.leaderboard["value"].count() == 2
    assert "too few users</td>" in report.path.read_text() and nextstop("run").code == 0


def test_the_manifest_and_the_report_name_the_device_and_the_precision(
    town, monkeypatch, without_charts
):
    monkeypatch.setattr("nextstop.models.kernels.devices.has_bfloat16", lambda device: True)
    names = {f"sasrec+full{BRIEF}": "bfloat16", f"sasrec+dns{BRIEF}": "float32"}
    town.build(*names)
    page = " ".join(town.report()[1].split())
    for name, precision in names.items():
        result = stages.TRAINED_MODEL.fresh(town.task(name))
        assert (result.facts["device"], result.facts["precision"]) == ("cpu", precision)
        assert f'"precision": "{precision}"' in (result.folder / "model/model.json").read_text()
        assert f"<td>cpu</td> <td>{precision}</td>" in page


def test_every_table_says_which_sign_cgi_has(town, nextstop, without_dagster, without_charts):
    study = 'reference = "Ours"\n[arms]\nOurs = "cgi"\nTheirs = "cgi-paper"'
    (town.workspace.root / "studies/signs.toml").write_text(study)
    printed = nextstop("run", "--study=signs", "--set=epochs=1", "--set=width=4").out
    for name in ("cgi@epochs=1@width=4", "Ours"):
        assert f"{name} [sign reversed]" in printed
    for name in ("cgi-paper@epochs=1@width=4", "Theirs"):
        assert f"{name} [paper's sign]" in printed
    page = town.workspace.report_path("town").read_text()
    rows = [row for row in page.split("<tr") if "<td" in row and "cgi" in row.split("</td>")[0]]
    assert len(rows) > 10 and all("sign" in row.split("</td>")[0] for row in rows)
    paper = town.dataset.experiment("cgi-paper").recipe.model
    assert (paper.ib_sign, paper.ib_weight, paper.sparsity) == (1, 0.02, 0.02)


def test_adding_a_dataset_of_0_1_0_again_leaves_its_filter_as_it_was(workspace, tmp_path):
    file = timed_log(tmp_path / "log.csv", PAST * 2)
    path = add_dataset(workspace, "old", file, settings=BY_TIME).path
    path.write_text(then := path.read_text().replace('scope = "training"\n', ""))
    add_dataset(workspace, "old", file, settings=BY_TIME)
    assert path.read_text() == then and workspace.dataset("old").settings.filter.scope is None
