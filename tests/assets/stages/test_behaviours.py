"""Behaviours from flags and from names, their merging, and the splits that hold out targets."""

from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandera.errors import SchemaError
from support import real_file

from nextstop.assets import Database, add_dataset
from nextstop.assets.settings.dataset import DatasetSettings
from nextstop.assets.settings.sections import Behaviours, Columns
from nextstop.assets.stages.filtered_sequences import Sequences
from nextstop.assets.stages.leakage import ScoredTargets
from nextstop.assets.stages.order import DATA_STAGES
from nextstop.assets.stages.ordering import as_sets
from nextstop.assets.stages.splits import SPLITS, load_log
from nextstop.assets.store.stage import Task
from nextstop.models import NextstopError

FLAGS = """user,item,order,click,like,share,split
u,a,1,1,0,0,train
u,b,2,1,1,0,train
u,c,3,0,0,1,valid
u,d,4,1,0,0,between_val_test
u,e,5,1,1,1,test
u,f,6,1,0,0,test
"""
BY_FLAGS = {"columns.behaviours": ["click", "like", "share"]}
NAMES = """user,item,time,action
u,a,2024-01-01 10:00,view
u,b,2024-01-01 10:05,view
u,a,2024-01-01 10:10,Buy
u,a,2024-01-01 12:00,view
u,c,2024-01-01 13:00,cart
u,c,2024-01-01 13:00,buy
u,c,2024-01-01 13:00,buy
u,d,2024-01-01 14:00,buy
"""
BY_NAMES = {"behaviours.target": "buy", "behaviours.merge_minutes": 10}


@pytest.fixture
def build(workspace, tmp_path):
    """Add a file's text, build its data, and return (item, set, part) for each event."""

    def run(text, *tables):
        (file := tmp_path / "log.csv").write_text(text)
        settings = {"filter.core": 0} | {k: v for table in tables for k, v in table.items()}
        add_dataset(workspace, "log", [file], settings=settings, replace=True)
        for stage in DATA_STAGES:
            stage.materialize(Task(workspace.dataset("log")))
        sql = "SELECT item_id, array_to_string(behaviours, '+'), part FROM splits ORDER BY position"
        return Database(workspace).query(sql).rows()

    return run


def test_the_files_own_split_scores_only_target_rows(build, workspace):
    assert build(FLAGS, BY_FLAGS, {"split.method": "column"}) == [
        ("a", "click", "train"),
        ("b", "click+like", "train"),
        ("c", "share", "valid"),
        ("d", "click", "history"),
        ("e", "click+like+share", "test"),
        ("f", "click", "history"),
    ]
    log = load_log(SPLITS.require(Task(workspace.dataset("log"))))
    assert log.behaviour.tolist() == [1, 3, 4, 1, 7, 1]
    assert (log.catalogue.behaviours, log.catalogue.auxiliary) == (3, 1)


def test_leave_one_out_is_the_papers_split(build):
    own = build(FLAGS, BY_FLAGS, {"columns.split": "split"})
    assert build(FLAGS, BY_FLAGS, {"split.method": "leave-one-out"}) == own


def test_naming_other_targets_moves_the_split(build):
    rows = build(FLAGS, BY_FLAGS, {"split.method": "leave-one-out", "behaviours.target": "Click"})
    assert [part for *_, part in rows] == ["train"] * 4 + ["valid", "test"]


@pytest.mark.parametrize(
    ("yes", "no"), [("TRUE", "False"), ("x", ""), ("1.00E+00", "0.0"), ("Y", "n")]
)
def test_flags_as_people_write_them(build, yes, no):
    split = {"columns.split": "split"}
    head, *lines = FLAGS.splitlines()
    cells = [line.split(",") for line in lines]
    respelt = [[*c[:3], *(yes if f == "1" else no for f in c[3:6]), c[6].upper()] for c in cells]
    text = "\n".join([head.upper(), *map(",".join, respelt)])
    assert build(text, BY_FLAGS, split) == build(FLAGS, BY_FLAGS, split)


def test_rows_within_the_stated_time_merge_where_the_last_stood(build, workspace):
    assert [row[:2] for row in build(NAMES, BY_NAMES)] == [
        ("b", "view"),
        ("a", "buy+view"),
        ("a", "view"),
        ("c", "buy+cart"),
        ("d", "buy"),
    ]
    assert Database(workspace).query("SELECT events FROM funnel")["events"].to_list() == [8, 7, 5]
    assert len(build(NAMES, BY_NAMES, {"behaviours.merge_minutes": 9.9})) == 6


def test_without_times_a_run_of_names_on_an_item_merges(build):
    settings = {"behaviours.target": "buy", "row_order": True}
    assert [row[:2] for row in build(NAMES, settings)][2:4] == [
        ("a", "buy+view"),
        ("c", "buy+cart"),
    ]


def test_rows_with_no_behaviour_go_and_the_funnel_says_so(build, workspace):
    assert [row[0] for row in build(NAMES, BY_NAMES, {"behaviours.ignore": "view"})] == list("acd")
    assert ("with some behaviour", 4) in Database(workspace).query(
        "SELECT step, events FROM funnel"
    ).rows()


def test_min_targets_drops_users(build):
    text = NAMES + "v,a,2024-01-01 10:00,buy\nv,b,2024-01-02 10:00,view\n"
    assert len(build(text, BY_NAMES)) == 7
    assert len(build(text, BY_NAMES, {"filter.min_targets": 2})) == 5


ACTIONS = st.tuples(*map(st.sampled_from, ("uv", "ab", range(12), "xyz")))


@given(st.lists(ACTIONS, min_size=1, max_size=30), st.integers(0, 4))
def test_merging_equals_a_plain_loop(actions, minutes):
    start, sets = datetime(2024, 1, 1), []
    for user, item, minute, name in sorted(actions, key=lambda a: (a[0], a[2])):
        joins = [s for s in sets if s[:2] == (user, item) and minute - s[2] <= minutes]
        sets = [s for s in sets if s not in joins]
        sets.append((user, item, minute, {name}.union(*(s[3] for s in joins))))
    rows = [(u, i, start + timedelta(minutes=m), [n], n == "z") for u, i, m, n in actions]
    columns = ["user_id", "item_id", "timestamp", "behaviours", "has_target"]
    events = pl.DataFrame(rows, columns, orient="row")
    settings = DatasetSettings(
        files=["log.csv"],
        columns=Columns(**{role: role for role in ("user", "item", "time", "behaviour")}),
        behaviours=Behaviours(target=("z",), merge_minutes=minutes),
    )
    merged = as_sets(events.with_columns(order=0.0, domain=pl.lit(None, pl.String)), settings)
    assert merged.select(columns).rows() == [
        (u, i, start + timedelta(minutes=m), sorted(names), "z" in names) for u, i, m, names in sets
    ]


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (FLAGS.replace("2,1,1", "2,1,7"), BY_FLAGS, "line 3, column 'like': '7' should be 0 or 1"),
        (FLAGS, {"columns.behaviours": ["click", "liek"]}, "has no column 'liek'"),
        (FLAGS, BY_FLAGS | {"behaviours.target": "shar"}, "'shar'.*share"),
        (
            FLAGS,
            BY_FLAGS | {"behaviours.target": "like", "behaviours.auxiliary": []},
            "name 'click'",
        ),
        (FLAGS, BY_FLAGS | {"behaviours.merge_minutes": 5}, "needs columns.time"),
        (FLAGS, {"behaviours.target": "like"}, "set columns.behaviours to a list"),
        (FLAGS, {"filter.min_targets": 5}, "need columns.behaviour"),
        (FLAGS.replace("valid", "vaild"), {"columns.split": "split"}, "line 4.*split.labels"),
        (FLAGS.replace("0,train\nu,b", "0,test\nu,b"), {"columns.split": "split"}, "the future"),
        (FLAGS + "u,e,5,1,1,1,test\nu,b,2,1,1,0,valid\n", {"columns.split": "split"}, "two parts"),
        (NAMES, {"columns.behaviour": "action"}, "needs behaviours.target"),
        (NAMES, {"behaviours.target": "byu"}, "'byu'.*buy"),
        (NAMES, BY_NAMES | {"behaviours.auxiliary": "view"}, "line 6.*'cart' should be one of"),
        (NAMES, BY_NAMES | {"behaviours.auxiliary": "buy"}, "'buy' is named twice"),
        (
            NAMES + "".join(f"u,a,2024-01-02 10:00,n{n}\n" for n in range(14)),
            BY_NAMES,
            "limit of 16",
        ),
    ],
)
def test_mistakes_are_named(build, text, settings, message):
    with pytest.raises(NextstopError, match=message):
        build(text, settings)


def test_other_labels_can_be_named(build):
    text = FLAGS.replace("train", "0").replace("valid", "1")
    labels = {"columns.split": "split", "split.labels.train": 0, "split.labels.valid": 1}
    assert [row[2] for row in build(text, labels)][1:4] == ["train", "valid", "history"]


@pytest.mark.parametrize(
    ("stage", "schema", "damage"),
    [
        (1, Sequences, {"behaviours": pl.col("behaviours").list.head(0)}),
        (1, Sequences, {"behaviours": pl.concat_list("behaviours", "behaviours")}),
        (2, ScoredTargets, {"has_target": False}),
        (2, ScoredTargets, {"part": pl.lit("history")}),
    ],
)
def test_the_checks_catch_bad_sets(build, workspace, stage, schema, damage):
    build(NAMES, BY_NAMES)
    stage = DATA_STAGES[stage]
    table = stage.require(Task(workspace.dataset("log"))).table(stage.checks[0].table)
    with pytest.raises(SchemaError):
        schema.validate(table.with_columns(**damage))


def test_the_preset_reads_qk_video_as_its_authors_split_it(workspace):
    add_dataset(workspace, "qk", [real_file("tenrec-qk-video")], preset="eidp-video")
    for stage in DATA_STAGES:
        stage.materialize(task := Task(workspace.dataset("qk")))
    facts = SPLITS.require(task).facts
    sizes = [facts[name] for name in ("train", "valid", "history", "test", "target_items")]
    assert sizes == [133_468, 4_867, 7_211, 4_850, 20_494]
