"""Two domains, from the files to the lists."""

import polars as pl
import pytest
from support import real_file
from town import TINY

from nextstop.assets import Database, add_dataset, recommend, stages
from nextstop.assets.store.results import Result
from nextstop.assets.store.stage import Task
from nextstop.models import NextstopError
from nextstop.models.training.pack import run_pack

# Item x is in both domains, and bob has no kitchen event.
SHOP = """user_id,item_id,domain,position
ann,x,food,1
ann,x,kitchen,2
ann,tea,food,3
ann,pan,kitchen,4
ann,jam,food,5
ann,pot,kitchen,6
ann,rye,food,7
bob,tea,food,1
bob,rye,food,2
bob,x,food,3
"""
PARTS = ["train"] * 4 + ["valid", "history", "test"] + ["train", "valid", "test"]
HEADER, *ROWS = SHOP.splitlines(keepends=True)


@pytest.fixture
def shop(workspace, tmp_path):
    def add(files=SHOP, **settings):
        files = {"shop.csv": files} if isinstance(files, str) else files
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        usual = {"domains.target": "food", "filter.core": 0, "split.method": "leave-one-out"}
        usual |= {key.replace("__", "."): value for key, value in settings.items()}
        paths = [tmp_path / name for name in files]
        add_dataset(workspace, "shop", paths, settings=usual, replace=True)
        dataset = workspace.dataset("shop")
        task = Task(dataset, dataset.experiment("item-knn"), 0, "cpu")
        for stage in (*stages.DATA_STAGES, *stages.EXPERIMENT_STAGES):
            stage.materialize(task)
        return task

    return add


@pytest.fixture
def cafes(town):
    """The town, with its cafés and restaurants as the target."""
    training = "pretrain_epochs = 2\nwarmup_epochs = 1\n"
    for sampler in ("exhans", "dns"):
        path = town.workspace.root / f"experiments/tiny-{sampler}.toml"
        path.write_text(TINY.replace("dop", sampler) + training)
    domains = {"by": "category", "target": ["café", "Rest*"]}
    town.configure(domains=domains, experiments=["popular", "tiny-exhans", "tiny-dns"])
    return town


def only(domain):
    return HEADER + "".join(row for row in ROWS if domain in row)


@pytest.mark.parametrize(
    ("files", "settings"),
    [
        (SHOP, {}),
        (HEADER + "".join(reversed(ROWS)), {}),
        (SHOP.replace("tea,food", "tea, FOOD").replace("domain", "Domain"), {}),
        (SHOP.replace("food", "1").replace("kitchen", "0"), {"domains__target": 1}),
        (SHOP.replace(",position", ",note"), {"row_order": True}),
        (SHOP + "ann,hat,clothes,4.5\n", {"domains__source": "kitchen"}),
        ({"Food.csv": only("food"), "k.csv": only("kitchen")}, {"domains__by": "file"}),
    ],
)
def test_each_way_to_give_domains_and_order_splits_alike(shop, files, settings):
    splits = stages.SPLITS.require(shop(files, **settings))
    assert splits.table("splits")["part"].to_list() == PARTS
    items = splits.table("items").select("item_id", "is_target").rows()
    assert items == [(i, True) for i in ("jam", "rye", "tea", "x")] + [
        (i, False) for i in ("pan", "pot", "x")
    ]


def test_a_share_of_the_merged_timeline_trains(shop):
    splits = stages.SPLITS.require(shop(split__method="per-user", split__ratios=[3, 2, 2]))
    parts = splits.table("splits").filter(user_id="ann")["part"].to_list()
    assert parts == ["train"] * 3 + ["history", "valid", "history", "test"]


def test_only_the_target_is_scored_and_listed(shop, workspace):
    shop()
    query = Database(workspace).query
    assert query("SELECT item_id, domain FROM ranks").rows() == [("rye", "food"), ("x", "food")]
    assert query("SELECT user_id, item_id, domain FROM recommendations").rows() == [
        ("bob", "jam", "food")
    ]


def test_a_source_event_from_the_future_in_training_fails_its_check(shop):
    result = stages.SPLITS.require(shop())
    check = next(check for check in stages.SPLITS.checks if check.name == "no_future_source")
    table = result.table("splits")
    for part, fault in (("train", "no source event in training after"), ("test", "that is scored")):
        moved = table.with_columns(pl.col("part").replace("history", part))
        moved.write_parquet(result.path("splits"))
        assert fault in check.fault(Result.seal(result.folder, result.facts))


@pytest.mark.parametrize(
    ("files", "settings", "message"),
    [
        (SHOP, {"domains__target": "fod"}, "Did you mean 'food'"),
        (SHOP, {"domains__target": "."}, "domains.target"),
        (SHOP, {"domains__target": "*"}, "leaves no source"),
        (SHOP, {"domains__source": "f*"}, "'food' is both source and target"),
        (SHOP, {"split__method": "global-time"}, "needs columns.time"),
        (SHOP, {"domains__by": "category"}, "needs columns.category"),
        (SHOP.replace("pan,kitchen", "pan,"), {}, "line 5, column 'domain'"),
        (SHOP.replace("x,kitchen,2", "x,kitchen,1"), {}, "starts afresh in each domain"),
        (only("food") + "cat,pan,kitchen,1\n", {}, "both domains"),
    ],
)
def test_refusals_name_their_cause(shop, files, settings, message):
    with pytest.raises(NextstopError, match=message):
        shop(files, **settings)


def test_a_history_tells_the_two_items_of_one_id_apart(shop, tmp_path):
    dataset, history = shop().dataset, tmp_path / "history.csv"
    listed = {}
    for domain in ("Food", "kitchen"):
        history.write_text(f"{HEADER}eve,x,{domain},1\n")
        listed[domain] = set(
            recommend(dataset.workspace, dataset.name, "item-knn", history=history).lists["item_id"]
        )
    assert listed == {"Food": {"jam", "rye", "tea"}, "kitchen": {"jam", "rye", "tea", "x"}}


def test_a_history_that_cannot_is_refused(shop, tmp_path):
    task = shop({"food.csv": only("food"), "kitchen.csv": only("kitchen")}, domains__by="file")
    (history := tmp_path / "history.csv").write_text(f"{HEADER}eve,x,,1\n")
    with pytest.raises(NextstopError, match="domains both have an item 'x'"):
        recommend(task.dataset.workspace, task.dataset.name, "item-knn", history=history)


def test_the_arms_encoders_are_trained_once_and_the_report_shows_the_domains(cafes):
    epochs = []
    cafes.build("popular", "tiny-exhans", "tiny-dns", on_epoch=lambda key, *_: epochs.append(key))
    trained = ["source_encoder"] * 2 + ["target_encoder"] + ["trained_model"] * 6
    assert [key.asset for key in epochs] == trained
    listed = cafes.query("SELECT DISTINCT category FROM recommendations JOIN items USING (item_id)")
    assert set(listed["category"]) == {"Café", "Restaurant"}
    page = cafes.report()[1]
    assert [word for word in ("Recall", "IoU", "overage", "ε") if word not in page] == []


def test_a_pack_holds_the_encoders_once(without_dagster, cafes, nextstop, tmp_path):
    cafes.build()
    packed = nextstop("pack", tmp_path / "pack", "-e", "tiny-exhans", "-e", "tiny-dns")
    assert "Packed 4 job(s)" in packed.out
    assert run_pack(tmp_path / "pack", device="cpu") == (0, 0)
    assert nextstop("unpack", tmp_path / "pack").code == 0
    assert cafes.stale("tiny-exhans") == cafes.stale("tiny-dns") == []


@pytest.mark.slow
def test_baselines_on_real_data_equal_those_measured_independently(workspace):
    settings = {"domains.target": "food", "filter.core": 0}
    add_dataset(workspace, "food", [real_file("amazon-food-kitchen")], settings=settings)
    dataset, figures = workspace.dataset("food"), []
    for baseline in ("popular", "item-knn@neighbours=200"):
        task = Task(dataset, dataset.experiment(baseline), 0, "cpu")
        for stage in (*stages.DATA_STAGES, *stages.EXPERIMENT_STAGES):
            stage.materialize(task)
        figures.append(round(stages.EVALUATION.fresh(task).facts["test_ndcg@10"], 4))
    assert figures == [0.0026, 0.0307]


def test_a_misspelt_target_is_shown_among_the_sources(nextstop, tmp_path):
    file = tmp_path / "two.csv"
    file.write_text("user,item,time,domain\nu,a,1,food\nu,b,2,food.\nu,c,3,home\nu,d,4,home\n")
    ran = nextstop("add", "x", file, "--set", "domains.target=food")
    assert "'food.' (1), 'home' (2)" in ran.err
