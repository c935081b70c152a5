"""Logs of who had what: ratings, files of lists, and a file's own split."""

import gzip

import pytest

from nextstop.assets import Database, add_dataset
from nextstop.assets.stages.order import DATA_STAGES, EXPERIMENT_STAGES
from nextstop.assets.store.stage import Task
from nextstop.models import NextstopError

TRAIN = "0 1 2 3 4 5 6 7 8 9\n1 1 2\n2\n3 7\n"
TEST = "0 10 11\n1 3\n"


@pytest.fixture
def build(workspace, tmp_path):
    def build(files, settings=(), experiments=()):
        for name, text in files.items():
            opener = gzip.open if name.endswith(".gz") else open
            with opener(tmp_path / name, "wb") as file:
                file.write(text.encode())
        paths = [tmp_path / name for name in files]
        add_dataset(workspace, "log", paths, settings=dict(settings), replace=True)
        dataset = workspace.dataset("log")
        for stage in DATA_STAGES:
            stage.materialize(Task(dataset))
        for name in experiments:
            for stage in EXPERIMENT_STAGES:
                stage.materialize(Task(dataset, dataset.experiment(name)))
        return lambda sql: Database(workspace).query(sql).rows()

    return build


PARTS = "SELECT user_id, part, count(*) FROM splits GROUP BY ALL ORDER BY ALL"
CARVED = [
    *(("0", part, size) for part, size in (("test", 2), ("train", 8), ("valid", 1))),
    *(("1", "test", 1), ("1", "train", 2), ("3", "train", 1)),
]


@pytest.mark.parametrize(
    "files",
    [
        {"train.txt": TRAIN, "test.txt": TEST},
        {"Gowalla_TEST.txt.gz": TEST, "Gowalla_Train.txt.gz": TRAIN},
        {"train.txt": "\ufeff\r\n" + TRAIN.replace("\n", " \r\n\r\n"), "test.txt": TEST.strip()},
        {"train.tsv": TRAIN.replace(" ", "\t"), "test.txt": TEST.replace(" ", "  ")},
    ],
)
def test_lists_keep_their_split_and_validation_is_carved_from_training(build, files):
    query = build(files)
    assert query(PARTS) == CARVED
    tested = query("SELECT item_id FROM splits WHERE part = 'test' ORDER BY 1")
    assert tested == [("10",), ("11",), ("3",)]


def test_a_table_with_a_split_column_gives_the_same_as_lists(build):
    everything = "SELECT user_id, item_id, part FROM splits ORDER BY ALL"
    listed = build({"train.txt": TRAIN, "test.txt": TEST})(everything)
    rows = [f"{u};{i};{'Test' if part == 'test' else 'TRAIN'}" for u, i, part in listed[::-1]]
    settings = {"split.method": "column", "filter.core": 0}
    assert build({"a.csv": "\n".join(["user;item;split", *rows])}, settings)(everything) == listed


def test_one_file_of_lists_is_dealt_at_random_and_may_have_any_ids(build):
    text = "ann " + " ".join("abcdefghij") + "\nbob,a,b"
    query = build({"all.txt": text}, {"layout": "lists", "filter.core": 0})
    assert [size for user, _, size in query(PARTS) if user == "ann"] == [1, 8, 1]


def test_nothing_is_carved_where_the_files_validate_or_its_share_is_0(build):
    valid = "SELECT user_id, item_id FROM splits WHERE part = 'valid'"
    files = {"train.txt": TRAIN, "test.txt": TEST}
    assert build(files | {"val.txt": "3 1"})(valid) == [("3", "1")]
    assert build(files, {"split.ratios": [9, 0, 1]})(valid) == []


def test_an_ordered_log_validates_on_the_end_of_its_training(build):
    rows = [f"u,i{n},{n},{'train' if n < 18 else 'test'}" for n in range(20)]
    text = "\n".join(["user,item,order,split", *rows])
    query = build({"a.csv": text}, {"split.method": "column", "filter.core": 0})
    assert query("SELECT position FROM splits WHERE part = 'valid' ORDER BY 1") == [(16,), (17,)]


def test_lists_that_leak_or_do_not_name_their_part_are_refused(build):
    with pytest.raises(NextstopError, match="user '1' with '2' in test and train"):
        build({"train.txt": TRAIN, "test.txt": "1 2"})
    with pytest.raises(NextstopError, match=r"b\.txt should say its part"):
        build({"train.txt": TRAIN, "b.txt": TEST}, {"split.method": "column"})


RATED = "User;Item;Stars\nu;a;5\nu;b;3,5\nu;c;4.0\nv;a;1\nv;c;4,5\nv;d;5\n"


def test_a_rating_threshold_comes_before_the_core(build):
    settings = {"filter.min_rating": 4, "filter.core": 0}
    query = build({"a.csv": RATED}, settings)
    kept = query("SELECT user_id || item_id FROM splits ORDER BY 1")
    assert kept == [("ua",), ("uc",), ("vc",), ("vd",)]
    assert query("SELECT events FROM funnel WHERE step LIKE 'rated 4 or more%'") == [(4,)]
    assert query("SELECT sum(rating) FROM events") == [(23,)]
    with pytest.raises(NextstopError, match="leaves nothing"):
        build({"a.csv": RATED}, settings | {"filter.core": 2})
    assert build({"a.csv": RATED}, {"filter.core": 0})("SELECT count(*) FROM splits") == [(6,)]


@pytest.mark.parametrize(
    ("text", "least", "message"),
    [
        (RATED, 6, "the best rating is 5"),
        (RATED + "v;e;good\n", 4, "line 8, column 'Stars': 'good' should be a number"),
        ("user,item\nu,a\n", 4, "columns.rating=NAME"),
    ],
)
def test_a_threshold_that_cannot_be_met_names_the_cause(build, text, least, message):
    with pytest.raises(NextstopError, match=message):
        build({"a.csv": text}, {"filter.min_rating": least, "filter.core": 0})


def test_without_an_order_every_sampler_has_bpr_and_one_negative(build, workspace):
    build({"train.txt": TRAIN, "test.txt": TEST})
    for name in ("lightgcn", "cgi+dns", "bpr-mf+mixgcf"):
        recipe = workspace.dataset("log").experiment(name).recipe
        assert (recipe.loss, recipe.sampler.negatives) == ("bpr", 1)
    assert workspace.experiment("lightgcn").recipe.loss == "bpr"
    assert workspace.experiment("lightgcn+uniform").recipe.loss == "bce"


def test_recall_by_popularity_by_hand(build):
    """Items 0 to 9 have 5, 4, 3, 2, 1 and then no training events, and `popular` ranks them so."""
    train = "10 0 1 2 3 4\n11 0 1 2 3\n12 0 1 2\n13 0 1\n14 0\n"
    test = "14 1 4 9\n13 2\n10 5 6 7 8"
    query = build({"train.txt": train, "test.txt": test}, {"split.ratios": [1, 0, 1]}, ["popular"])
    groups = "FROM metrics WHERE slice LIKE 'popularity:%' AND part = 'test' AND k = 5"
    found = [value for (value,) in query(f"SELECT value {groups} ORDER BY slice")]
    assert found == pytest.approx([1 / 4 / 3, 2 / 4 / 3, (1 / 3 + 1 / 4) / 3, 1 / 3, 1 / 3 / 3])
