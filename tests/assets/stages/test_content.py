"""Logs without order, the splits that assign at random, and content."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextstop.assets import add_dataset, stages
from nextstop.assets.adding.demo.library import simulate_library
from nextstop.assets.settings.sections import RANDOM_SPLITS, Split
from nextstop.assets.stages.content.features import Content
from nextstop.assets.stages.content.terms import _numbers, bin_edges, guess_kind, terms_of
from nextstop.assets.stages.content.transform import Transform
from nextstop.assets.stages.random_splits import assign_at_random
from nextstop.assets.stages.splits import load_log
from nextstop.assets.store.stage import Task
from nextstop.models import NextstopError

LIBRARY = simulate_library(readers=20, articles=60)


@pytest.fixture
def build(workspace, tmp_path):
    def build(settings=(), **tables):
        """Tables are frames, or a file's text."""
        for name, table in (LIBRARY | tables).items():
            text = table if isinstance(table, str) else table.write_csv()
            (tmp_path / f"{name}.csv").write_text(text, encoding="utf-8")
        given = {f"content.{side}": tmp_path / f"{side}.csv" for side in ("items", "users")}
        given |= {"filter.core": 0, "split.method": "cold-items", "content.width": 16}
        add_dataset(
            workspace,
            "lib",
            [tmp_path / "events.csv"],
            settings=given | dict(settings),
            replace=True,
        )
        task = Task(workspace.dataset("lib"))
        for stage in stages.DATA_STAGES:
            stage.materialize(task)
        return task

    return build


def content(task):
    return Content.read(stages.CONTENT_FEATURES.require(task))


events = st.lists(
    st.tuples(st.sampled_from("abcdefghijk"), st.sampled_from("0123456789xyz")), min_size=1
)


@given(events, st.sampled_from(RANDOM_SPLITS), st.randoms())
def test_dealing_keeps_pairs_whole_and_ignores_the_files_order(rows, method, random):
    def dealt(rows):
        frame = pl.DataFrame(rows, ["user_id", "item_id"], orient="row")
        return assign_at_random(frame, Split(method=method)).unique().sort("user_id", "item_id")

    pairs = dealt(rows)
    assert pairs.equals(dealt(random.sample(rows, len(rows))))
    assert pairs.select("user_id", "item_id").rows() == sorted(set(rows))
    for (_,), own in pairs.filter(pl.col("cold").is_null()).group_by("user_id"):
        train, valid = (len(own.filter(part=part)) for part in ("train", "valid"))
        assert (train, train + valid) == (max(len(own) * 8 // 10, 1), max(len(own) * 9 // 10, 1))
    if method != "random":
        ids = pairs.group_by(f"{method[5:9]}_id").agg(pl.count("cold") > 0)
        assert len(ids) - ids["cold"].sum() == max(len(ids) * 8 // 10, 1)


@pytest.mark.parametrize("method", ["cold-items", "cold-users"])
def test_nothing_cold_is_in_training_and_the_check_would_see_it(build, method):
    splits = stages.SPLITS.require(build({"split.method": method}))
    log = load_log(splits)
    assert (log.held_out, log.ordered) == (method, False)
    if method == "cold-items":
        assert np.bincount(log.item_part).tolist() == [48, 6, 6]
        assert not log.training().counts()[log.item_part > 0].any()
    else:
        assert (log.user < 0).sum() == 4
    check = next(check for check in stages.SPLITS.checks if check.name == "dealt_apart")
    table, part = splits.table("splits"), pl.col("part")
    leaked = pl.when(pl.col("cold").is_not_null()).then(pl.lit("train")).otherwise(part)
    for broken, fault in [
        (table.with_columns(part=leaked), "cold item or user"),
        (table.with_columns(item_id=pl.lit("one")), "in one part"),
    ]:
        assert fault in check.fault(splits, lambda _, broken=broken: broken)


def test_a_log_without_times_is_dealt_at_random_unless_a_column_may_hold_them(workspace, tmp_path):
    (file := tmp_path / "log.csv").write_text("user,item\na,1\na,2\na,1\n")
    added = add_dataset(workspace, "plain", [file])
    assert (added.settings.split.method, added.counts["duplicates"]) == ("random", 1)
    with pytest.raises(NextstopError, match="sasrec needs an order"):
        workspace.dataset("plain").experiment("sasrec")
    with pytest.raises(NextstopError, match=r"per-user needs columns\.time"):
        add_dataset(workspace, "cut", [file], settings={"split.method": "per-user"})
    file.write_text("user,item,wann\na,1,2020-01-01\n")
    assert add_dataset(workspace, "dated", [file]).settings.columns.time == "wann"
    file.write_text("user,item,wann,bis\na,1,2020-01-01,2020-01-02\n")
    with pytest.raises(NextstopError, match=r"which column holds the time.*split\.method=random"):
        add_dataset(workspace, "doubt", [file])


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1,5", "2", "−3e2"], "number"),
        (["Drama|War", "Drama", "Comedy"], "tags"),
        (["['a', 'b']", "['c']"], "tags"),
        (["Coffee Shop", "Bar", "Bar", "Coffee Shop"], "category"),
        (["F", "M"], "category"),
        (["On the origin of species", "A note; and why it is long, " + "word " * 9], "text"),
    ],
)
def test_kinds_are_guessed(cells, kind):
    assert guess_kind(pl.Series(cells)) == kind


def test_terms_by_hand():
    cells = pl.Series(["Sci-Fi | film noir", "['a', \"B\"]", None])
    assert terms_of(cells, "tags", []) == [["sci-fi", "film noir"], ["a", "b"], []]
    assert terms_of(cells, "text", []) == [["sci", "fi", "film", "noir"], [], []]
    assert terms_of(cells, "category", [])[::2] == [["sci-fi | film noir"], []]
    edges = bin_edges(pl.Series(map(str, range(160))))
    assert terms_of(pl.Series(["55", "N/A", None]), "number", edges) == [
        ["5 of 16", "2 of 8", "1 of 4", "0 of 2"],
        ["n/a"],
        [],
    ]
    flags = pl.Series(["0"] + ["1"] * 99)
    assert len({tuple(terms) for terms in terms_of(flags, "number", bin_edges(flags))}) == 2


def test_features_are_tf_idf_by_hand_and_near_places_are_alike():
    table = pl.DataFrame({"id": ["1", "2"], "about": ["aa aa bb", "bb cc"]})
    weights = np.array([(1 + np.log(2)) * (1 + np.log(3 / 2)), 1, 0])
    assert Transform.fit(table, {}, 9)(table)[0] == pytest.approx(weights / np.linalg.norm(weights))
    places = pl.DataFrame(
        {"id": list("abcd"), "latitude": [40.7, 40.701, 40.74, 50], "longitude": 9.0}
    )
    features = Transform.fit(places, {}, 99)(places)
    cosines = (features @ features[0]).tolist()
    assert cosines == sorted(set(cosines), reverse=True) and cosines[-1] == 0


def test_transforms_see_warm_rows_alone_and_serve_later_arrivals(build):
    task = build()
    before, items = content(task), stages.SPLITS.require(task).table("items")
    kinds = dict(before.columns.select("column", "kind").rows())
    assert kinds == {
        "abstract": "text",
        "keywords": "tags",
        "year": "number",
        "department": "category",
    }
    cold = pl.col("article_id").is_in(items.filter(pl.col("part") != "train")["item_id"].implode())
    changed = LIBRARY["items"].with_columns(
        abstract=pl.when(cold).then(pl.lit("word1 secret")).otherwise("abstract"),
        year=pl.when(cold).then(9999).otherwise("year"),
    )
    after = content(build(items=changed))
    assert after.terms.equals(before.terms) and after.columns.equals(before.columns)
    assert not after.features.equals(before.features)
    again = LIBRARY["items"].rename({"article_id": "id"}).cast(pl.String)
    arrived = before.with_arrivals("item", again, "new.csv").features.tail(len(again))
    assert arrived.equals(before.features.filter(side="item"))


def test_a_table_as_people_save_it_gives_the_same_features(build):
    clean, items = content(build()), LIBRARY["items"]
    saved = items.reverse().rename(str.upper).with_columns(pl.col("KEYWORDS").str.to_titlecase())
    text = "Our articles\n\n" + pl.concat([saved, saved.head(1)]).write_csv(separator=";") + ";;;\n"
    assert content(build(items=text)).features.equals(clean.features)


@pytest.mark.parametrize(
    ("items", "settings", "message"),
    [
        ("name,about\nx,y\n", {}, r"which column holds the item's id.*content\.item_id"),
        ("id,about\n7,y\n", {}, "describes no item of the events: it has '7'"),
        ("id,about\n7,y\n\n7,z\n", {}, "line 4: the item '7' has an earlier row"),
        ("id,about\n,y\n", {}, "line 2: the id is empty"),
        ("id,about\n", {}, "no rows"),
        ("id,about\nsim-article-0001,\n", {}, "says nothing of any warm item"),
        ("id,lat,lon\nsim-article-0001,95,0\n", {}, "line 2: the latitude '95'"),
        (LIBRARY["items"], {"content.kinds.yaer": "ignore"}, "Did you mean 'year'"),
        (LIBRARY["items"], {"content.items": "nowhere.csv"}, "There is no file"),
    ],
)
def test_bad_content_is_refused_with_its_cause(build, items, settings, message):
    with pytest.raises(NextstopError, match=message):
        build(settings, items=items)


def test_items_without_content_are_named(build):
    facts = stages.CONTENT_FEATURES.require(build(items=LIBRARY["items"][2:])).facts
    assert facts["warnings"][0].startswith("2 of 60 items, such as 'sim-article-0000'")


def test_check_ins_have_content_by_default(town):
    town.build()
    assert town.query("SELECT kind FROM content ORDER BY 1")["kind"].to_list() == [
        "category",
        "position",
    ]


def test_new_content_makes_only_its_readers_stale(build):
    def fingerprints(task):
        tasks = (task.of(task.dataset.experiment(name), 0) for name in ("wmf", "dropoutnet"))
        return [
            s.fingerprint(t) for t in tasks for s in (stages.TARGET_ENCODER, stages.TRAINED_MODEL)
        ]

    before, after = fingerprints(build()), fingerprints(build(items=LIBRARY["items"].drop("year")))
    assert [a == b for a, b in zip(before, after, strict=True)] == [True, True, True, False]


@pytest.mark.parametrize("model", ["content-knn", "linear-map", "dropoutnet-plus@epochs=1"])
def test_content_of_one_side_is_enough(town, model):
    town.configure(split={"method": "cold-items"})
    town.build(name := model + "@min_steps=2" * ("@" in model))
    assert town.stale(name) == []


@pytest.mark.parametrize(
    "cells",
    [
        ["7.25", "1,100", "n/a"],
        ["7,25", "1.100,00", "#DIV/0!"],
        ["7,25 €", "1\u00a0100 €", "NaN"],
        ["$７．２５", "$1,100.00", "-"],
    ],
)
def test_numbers_in_content_as_people_write_them(cells):
    assert _numbers(pl.Series(cells)).to_list() == [7.25, 1100, None]
    assert guess_kind(pl.Series(cells)) == "number"
