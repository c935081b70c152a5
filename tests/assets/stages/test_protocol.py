"""Order, filters and splits."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import make_log, real_file

from nextstop.assets import add_dataset
from nextstop.assets.settings.sections import Split
from nextstop.assets.stages.cutting import assign_parts, time_cuts
from nextstop.assets.stages.dataset_profile import consecutive_distances
from nextstop.assets.stages.evaluation import EVALUATION
from nextstop.assets.stages.filtering import Thresholds, filter_events
from nextstop.assets.stages.order import DATA_STAGES, EXPERIMENT_STAGES
from nextstop.assets.stages.ordering import in_order
from nextstop.assets.stages.splits import describe_items
from nextstop.assets.stages.user_batches import UserBatches
from nextstop.assets.store.stage import Task
from nextstop.models import NextstopError

ONE_DOMAIN = {"domain": pl.lit(None, pl.String), "is_target": True}


def events(rows):
    """From (user, item, day)."""
    start = datetime(2024, 1, 1, tzinfo=UTC)
    table = [(str(user), str(item), start + timedelta(days=day)) for user, item, day in rows]
    frame = pl.DataFrame(table, ["user_id", "item_id", "timestamp"], orient="row")
    return frame.with_columns(order=pl.lit(None, pl.Float64), **ONE_DOMAIN)


def parts(rows, **split):
    split = Split(**split)
    frame = assign_parts(in_order(events(rows)), split, time_cuts(events(rows).lazy(), split))
    return "".join({"train": ".", "valid": "v", "test": "t"}[part] for part in frame["part"])


def test_ties_keep_the_order_of_the_file():
    ordered = in_order(events([("u", 9, 1), ("u", 3, 1), ("u", 5, 0), ("u", 7, 1)]))
    assert ordered["item_id"].to_list() == ["5", "9", "3", "7"]


def filtered(rows, thresholds):
    """The filter's result for three batches of users, back in the order of the days."""
    bounds = [("0", "1"), ("2", "4"), ("5", "9")]
    tables = [
        events(rows).filter(pl.col("user_id").is_between(*map(pl.lit, ends))).lazy()
        for ends in bounds
    ]
    kept, _ = filter_events(UserBatches(tables, scratch=None), thresholds)
    return kept.whole.sort("timestamp").collect()


def plain_filter(rows, core, length, count):
    while True:
        counted = {row[:2] for row in rows} if count == "distinct" else rows
        users, items = (Counter(row[side] for row in counted) for side in (0, 1))
        lengths = Counter(row[0] for row in rows)
        kept = [
            r for r in rows if min(users[r[0]], items[r[1]]) >= core and lengths[r[0]] >= length
        ]
        if kept == rows:
            return rows
        rows = kept


@given(
    st.lists(st.tuples(st.integers(0, 6), st.integers(0, 8)), min_size=20, max_size=60),
    st.integers(0, 4),
    st.integers(0, 7),
    st.sampled_from(["events", "distinct"]),
)
def test_the_filter_equals_a_plain_fixed_point(pairs, core, length, count):
    rows = [(*pair, day) for day, pair in enumerate(pairs)]
    thresholds = Thresholds(core, core, length, count)
    if expected := plain_filter(rows, core, length, count):
        assert filtered(rows, thresholds).equals(events(expected))
    else:
        with pytest.raises(NextstopError, match="leaves nothing"):
            filtered(rows, thresholds)


def test_a_filter_that_leaves_nothing_names_the_threshold_and_the_counts():
    rows = [(user, "a", day) for user in range(3) for day in range(2)]
    with pytest.raises(NextstopError, match=r"no users with 5\+ events.*6 events, 3 users"):
        filtered(rows, Thresholds(5, 5, 0))


@pytest.mark.parametrize(
    ("length", "split", "expected"),
    [
        (10, {}, "........vt"),
        (19, {}, "...............vvtt"),
        (5, {}, "....t"),
        (10, {"ratios": (0.7, 0.1, 0.2)}, ".......vtt"),
        (4, {"method": "leave-one-out"}, "..vt"),
        (2, {"method": "leave-one-out"}, ".."),
    ],
)
def test_splits_of_one_user(length, split, expected):
    assert parts([("u", "a", day) for day in range(length)], **split) == expected


def test_global_time_cuts_everyone_at_once_and_never_through_an_instant():
    rows = [("early", "a", day) for day in range(8)] + [("late", "a", day) for day in (7, 60)]
    assert parts(rows, method="global-time") == ".......v" + "vt"


def test_an_items_place_comes_from_its_training_rows():
    rows = [("a", "train", 1.0, "Bar"), *[("a", "test", 2.0, "Gym")] * 2, ("b", "test", 3.0, None)]
    frame = pl.DataFrame(rows, ["item_id", "part", "latitude", "category"], orient="row")
    described = describe_items(frame.lazy().with_columns(longitude=0.0, **ONE_DOMAIN))
    assert described.drop(*ONE_DOMAIN).rows() == [("a", 1.0, 0.0, "Bar"), ("b", 3.0, 0.0, None)]


def test_distances_between_consecutive_check_ins():
    log = make_log([[0, 0, 1, 2], [3, 0]], coordinates=[[0, 0], [0, 0.04], [0, 0.1], [0, 9]])
    table = consecutive_distances([log]).filter(pl.col("pairs") > 0)
    assert dict(table.select("km", "share").rows()) == dict.fromkeys(
        ["0", "0–5", "5–10", "45+"], 0.25
    )


# Measured independently of this code: events read; events, users and items kept; the three parts;
# and HR@10 and NDCG@10 of popular and of most-visited.
REAL = {
    "foursquare-nyc": (
        [147_831, 104_067, 470, 4_015, 83_065, 10_380, 10_622],
        [0.0407, 0.0207, 0.6933, 0.4401],
    ),
    "brightkite": (
        [101_295, 83_248, 271, 777, 66_492, 8_316, 8_440],
        [0.2652, 0.1751, 0.6980, 0.5281],
    ),
    "gowalla": (
        [86_782, 20_768, 96, 1_346, 16_576, 2_070, 2_122],
        [0.0943, 0.0487, 0.4581, 0.3067],
    ),
}


@pytest.mark.parametrize("name", REAL)
def test_counts_and_counting_baselines_on_real_data(workspace, name):
    add_dataset(workspace, name, [real_file(name)])
    task = Task(workspace.dataset(name), device="cpu")
    raw, kept, split, *_ = (stage.materialize(task).result.facts for stage in DATA_STAGES)
    sizes = [raw["events"], *(kept[n] for n in ("events", "users", "items"))]
    sizes += [split[part] for part in ("train", "valid", "test")]
    figures = []
    for baseline in ("popular", "most-visited"):
        own = task.of(workspace.experiment(baseline), 0)
        for stage in EXPERIMENT_STAGES:
            stage.materialize(own)
        figures += [round(EVALUATION.fresh(own).facts[f"test_{m}@10"], 4) for m in ("hr", "ndcg")]
    assert (sizes, figures) == REAL[name]
