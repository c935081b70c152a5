"""Faults that users of similar tools report, where no other file has the case."""

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import fitted_at_random, random_log, small

from nextstop.assets import Database, add_dataset, stages
from nextstop.assets.settings.sections import Split
from nextstop.assets.stages.cutting import assign_parts, time_cuts
from nextstop.assets.stages.leakage import PARTS_APART_IN_TIME, NoLeakage
from nextstop.assets.stages.ordering import in_order
from nextstop.assets.store.stage import Task
from nextstop.models import SAMPLERS, Catalogue, Log, NextstopError, Part, Query, Recipe, Timeline
from nextstop.models.evaluation.events import rank_events
from nextstop.models.evaluation.sets import rank_sets
from nextstop.models.recommenders import score_blocks
from nextstop.models.training.step import Step

DAY = 86_400
ALL = {"filter.core": 0, "filter.min_length": 0}


@pytest.fixture
def build(workspace, tmp_path):
    def build(header, rows, settings=ALL, experiment=None):
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (file := tmp_path / "log.csv").write_text("\n".join(lines), encoding="utf-8")
        add_dataset(workspace, "log", [file], settings=settings, replace=True)
        dataset = workspace.dataset("log")
        task = Task(dataset, experiment and dataset.experiment(experiment))
        for stage in stages.DATA_STAGES + stages.EXPERIMENT_STAGES * bool(experiment):
            stage.materialize(task)
        warnings = stages.DATASET_PROFILE.require(task).facts["warnings"]
        return (lambda sql: Database(workspace).query(sql).rows()), " ".join(warnings)

    return build


def test_a_file_that_loses_its_layout_names_what_was_expected_and_found(town):
    town.file.write_text("who what when\n1 a 1334340009\n")
    with pytest.raises(NextstopError, match=r"town\.csv.*spaces.*'who', 'what'.*Expected: user_id"):
        town.build()
    assert town.query("FROM events").is_empty()


def test_of_a_hundred_check_ins_two_dirty_ones_are_counted(build):
    rows = [("u", "a", 10**9 + n, {3: "—", 7: 91}.get(n, 40), 0) for n in range(100)]
    query, warnings = build("user,item,time,lat,lon", rows, ALL | {"bad_rows": "reject"})
    assert query("SELECT count(*) FROM events") == [(98,)] and "2 bad row(s)" in warnings
    assert query("SELECT line, value FROM rejects") == [(5, "—"), (9, "91")]


def test_a_duplicate_goes_and_a_revisit_stays(build):
    query, _ = build("user,item,time", [("u", "A", 10**9 + day * DAY) for day in (0, 0, 1)])
    assert query("SELECT events FROM funnel") == [(3,), (2,)]
    assert query("SELECT part FROM splits") == [("train",), ("test",)]


def test_a_filter_that_keeps_few_and_a_log_of_ties_are_warned_of(build):
    rows = [(user, n, 10**9) for user in range(100) for n in range(10 if user < 5 else 1)]
    _, warnings = build("user,item,time", rows, ALL | {"filter.min_length": 10})
    assert "only 5 of 100 users" in warnings and "90% of events have the same time" in warnings


def test_a_split_by_user_is_labelled_as_seeing_futures_and_a_seed_leaves_it_alone(town):
    town.configure(split={"method": "leave-one-out"})
    town.build("tiny")
    before = town.query("FROM splits")
    town.build("tiny", seed=1)
    assert "training sees other users' futures" in town.report()[1]
    assert town.query("FROM splits").equals(before)
    first, second = town.query("FROM ranks").partition_by("seed")
    assert first.select("user_id", "position").equals(second.select("user_id", "position"))
    assert not first["rank"].equals(second["rank"])


def test_a_carted_item_stays_a_candidate_for_its_purchase(build):
    acts = [(1, "buy"), (2, "buy"), (3, "buy"), (5, "cart"), (5, "buy"), (4, "cart"), (4, "cart")]
    rows = [("u", item, 10**9 + n * DAY, act) for n, (item, act) in enumerate(acts)]
    settings = ALL | {"behaviours.target": "buy", "split.method": "leave-one-out", "repeats": True}
    query, _ = build("user,item,time,action", rows, settings, "most-visited")
    # 1 and 2 lead by their training events, 3 ties, and 4, carted twice only later, is behind.
    assert query("SELECT item_id, rank FROM ranks") == [("5", 3.5)]


def test_a_batch_without_targets_changes_no_gradient_to_nan():
    log = random_log().training()
    model = fitted_at_random("sasrec", log).train()
    step = Step(Recipe(small("sasrec"), SAMPLERS["dns"]()), model, Timeline(log))
    assert step(torch.tensor([len(step.windows) - 1] * 2)) == 0
    assert all(weight.isfinite().all() for weight in model.parameters())


def test_events_and_sets_rank_one_new_target_alike():
    log = random_log(items=400, held_out=(0, 1), repeats=False)
    model, rows = fitted_at_random("lightgcn", log), log.rows(Part.TEST)
    events = rank_events(model, Timeline(log), rows)
    sets = rank_sets(model, Log(**vars(log) | {"held_out": "sets"}), rows)
    assert len(sets.rank) > 3 and np.array_equal(sets.rank, events.unseen_rank[~events.is_repeat])


def test_a_million_edges_make_a_finite_graph_and_scores_come_in_small_blocks():
    users, items = 200_000, 100_000
    item = np.random.default_rng(0).integers(items - 1, size=5 * users)  # the last is isolated
    log = Log(Catalogue(items, users), np.arange(users + 1) * 5, np.arange(users), item, item * 0)
    model = small("lightgcn", width=2).build(log.catalogue)
    model.fit(log)
    assert sum(each.numel() for each in model.graph.buffers()) < 11 * len(item)
    assert model.eval().served.isfinite().all()
    blocks = score_blocks(model, Query.latest(Timeline(log), np.arange(100)))
    assert max(scores.numel() for _, scores in blocks) <= 16 * items


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 30)), min_size=1, unique=True),
    st.sampled_from(["per-user", "global-time", "leave-one-out"]),
    st.tuples(st.integers(1, 9), st.integers(0, 3), st.integers(1, 3)),
)
def test_any_split_in_order_keeps_every_event_once_and_leaks_nothing(rows, method, ratios):
    events = pl.DataFrame(rows, ["user_id", "day"], orient="row").with_columns(
        timestamp=pl.from_epoch("day", "d").cast(pl.Datetime("us", "UTC")),
        item_id=pl.lit("x"),
        domain=None,
        order=pl.lit(None, pl.Float64),
        is_target=True,
        global_time=method == "global-time",
    )
    settings = Split(method=method, ratios=ratios)
    split = assign_parts(in_order(events), settings, time_cuts(events.lazy(), settings))
    assert split.select("user_id", "day").rows() == sorted(rows)
    NoLeakage.validate(split)
    assert PARTS_APART_IN_TIME.holds(split.lazy())
    for (_,), own in split.group_by("user_id") if method == "per-user" else ():
        assert len(own.filter(part="train")) == len(own) * ratios[0] // sum(ratios)
