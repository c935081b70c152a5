"""A dataset that is worked on in batches gives what it would give whole."""

import shutil
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nextstop.assets import Workspace, add_dataset, export, recommend, save_lists
from nextstop.assets.live import LiveRows
from nextstop.assets.serving.champions.guards import _newest_unlearnt
from nextstop.assets.sources import batches, limits, parsed
from nextstop.assets.stages import (
    DATA_STAGES,
    EVALUATION,
    FILTERED_SEQUENCES,
    RAW_EVENTS,
    SPLITS,
    item_events,
    split_keys,
)
from nextstop.assets.stages.splits import load_log
from nextstop.assets.store import Task
from nextstop.models import NextstopError
from nextstop.models.data import mapped

ROWS, BATCH = 600, 160
START = int(datetime(2024, 3, 1, tzinfo=UTC).timestamp())
COLUMNS = {"user": "user", "item": "item", "time": "time", "category": "category"}
COLUMNS |= {"latitude": "lat", "longitude": "lon"}


@pytest.fixture
def events():
    """Simulated events in time order, with ties, duplicates, a long tail and missing positions."""
    random = np.random.default_rng(0)
    item, seconds = (random.random(ROWS) ** 3 * 80).astype(int), random.integers(0, 3, ROWS) * 900
    drawn = {
        "user": (random.random(ROWS) ** 2 * 40).astype(int),
        "item": item,
        "time": START + seconds.cumsum(),
        "lat": np.where(random.random(ROWS) < 0.1, np.nan, 40.0),
        "lon": item * 2.0 - 100 + random.integers(0, 2, ROWS) * 20,
        "category": random.choice(["Bar", "Gym", "Park"], ROWS),
        "shop": random.choice(["Food", "food", "FOOD", "toys", "books"], ROWS),
        "action": random.choice(["view", "buy", "hover"], ROWS),
        "stars": random.integers(1, 6, ROWS),
    }
    part = pl.when(pl.col("time") < pl.col("time").quantile(0.8)).then(pl.lit("train"))
    rows = pl.DataFrame(drawn).with_columns(part=part.otherwise(pl.lit("test")))
    return pl.concat([rows, rows.gather_every(50)]).with_columns(pl.from_epoch("time"))


@pytest.fixture
def small_batches(monkeypatch):
    def shrink():
        monkeypatch.setattr(batches, "BATCH_ROWS", BATCH)
        monkeypatch.setattr(mapped, "BLOCK_ROWS", BATCH)
        monkeypatch.setattr(mapped, "MAPPED_FROM_BYTES", BATCH)

    return shrink


def save(events, path):
    path.parent.mkdir(exist_ok=True)
    events.write_parquet(path, row_group_size=50)
    return path


def build(workspace, source, settings=None, stages=DATA_STAGES[:4]):
    given = {"columns": COLUMNS, "filter.core": 3, "filter.min_length": 5} | (settings or {})
    added = add_dataset(workspace, "log", source, settings=given, replace=True)
    task = Task(workspace.dataset("log"))
    return added, [stage.materialize(task).result for stage in stages]


def assert_same(results, expected):
    for result, other in zip(results, expected, strict=True):
        assert result.facts == other.facts
        for table in (path.stem for path in other.folder.glob("*.parquet")):
            assert_frame_equal(result.table(table), other.table(table), check_exact=True)


@pytest.mark.parametrize(
    "settings",
    [
        {"time.zone_by_position": True, "filter.count": "distinct", "filter.repeat_minutes": 60},
        {"split.method": "global-time", "columns.rating": "stars", "filter.min_rating": 2},
        {"columns.domain": "shop", "domains.target": "food", "domains.source": "toys"},
        {"domains.by": "category", "domains.target": "Bar", "filter.ignore_users": "0"},
        {
            "columns.behaviour": "action",
            "behaviours": {"target": "buy", "ignore": "hover", "merge_minutes": 600},
            "split.method": "leave-one-out",
            "filter.min_targets": 3,
        },
        {"columns.split": "part"},
        {"split.method": "sessions"},
        {"split.method": "cold-items"},
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_batches_give_the_tables_of_the_whole(events, tmp_path, small_batches, settings):
    file = save(events, tmp_path / "log.parquet")
    added, whole = build(Workspace.open(tmp_path / "whole"), file, settings)
    log = load_log(whole[2]).arrays()
    assert whole[0].facts["duplicates"] >= 12 and whole[1].facts["events"] > BATCH
    small_batches()
    again, cut = build(Workspace.open(tmp_path / "cut"), file, settings)
    assert (again.counts, again.span) == (added.counts, added.span)
    assert_same(cut, whole)
    np.testing.assert_equal(load_log(cut[2]).arrays(), log)


def test_rows_are_counted_as_a_counter_would(events, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 7)  # so that the partial counts are merged often
    rows = events.select("item", pl.col("lat").fill_nan(None))
    expected = Counter(rows.rows())
    found = batches.row_counts(batches.in_batches(rows.lazy()))
    assert Counter(found.rows()) == Counter((*row, count) for row, count in expected.items())
    assert batches.count_distinct(rows.lazy(), rows.columns) == len(expected)
    assert batches.row_counts([rows.clear()]).is_empty()
    assert batches.count_distinct(rows.clear().lazy(), rows.columns) == 0


def test_histories_that_are_loaded_in_batches_give_the_same_lists(town, small_batches, tmp_path):
    town.build("tiny")
    whole = recommend(town.workspace, "town", "tiny").lists
    small_batches()
    assert len(town.events) > 2 * BATCH
    assert_frame_equal(recommend(town.workspace, "town", "tiny").lists, whole)
    save_lists(town.workspace, "town", file := tmp_path / "lists.parquet", "tiny")
    assert_frame_equal(pl.read_parquet(file), whole)
    export(town.workspace, "town", "tiny", tmp_path / "out")
    stored = RAW_EVENTS.require(town.task()).table("events")
    assert_frame_equal(pl.read_parquet(tmp_path / "out/events.parquet"), stored)


def test_what_reads_the_splits_in_batches_gives_what_it_gives_whole(town, small_batches):
    def read():
        town.build("popular")
        task = town.task("popular")
        splits, ranks = SPLITS.require(task), EVALUATION.require(task)
        tables = [ranks.table(name) for name in ("ranks", "metrics", "gains")]
        return [*tables, split_keys(splits), item_events(splits), _newest_unlearnt(splits, [], 5)]

    whole = read()
    shutil.rmtree(town.workspace.store.root)
    small_batches()
    for found, expected in zip(read(), whole, strict=True):
        assert_frame_equal(found, expected, check_exact=True)


def test_live_events_find_each_items_last_position_across_batches(
    events, workspace, tmp_path, monkeypatch
):
    _, (raw,) = build(workspace, save(events, tmp_path / "log.parquet"), stages=[RAW_EVENTS])
    monkeypatch.setattr(batches, "BATCH_ROWS", 7)
    found = LiveRows(workspace.dataset("log").settings, raw.scan("events"))._items
    placed = raw.table("events").drop_nulls("latitude").select("item_id", "longitude")
    assert dict(found.drop_nulls("latitude")["item_id", "longitude"].rows()) == dict(placed.rows())


def test_bad_values_are_counted_and_numbered_across_batches(
    events, workspace, tmp_path, small_batches
):
    small_batches()
    rows = [5, *range(395, 405), 590]
    file = save(events.with_columns(events["lat"].scatter(rows, 91.0)), tmp_path / "log.parquet")
    added, _ = build(workspace, file, stages=())
    assert "has 12 bad values" in added.bad_values and "and 2 more" in added.bad_values
    assert "row 6," in added.bad_values and "row 404," in added.bad_values
    _, (raw,) = build(workspace, file, {"bad_rows": "reject"}, [RAW_EVENTS])
    assert raw.table("rejects")["line"].to_list() == [row + 1 for row in rows]


@pytest.mark.parametrize(
    ("change", "is_cut"),
    [
        (pl.col("time"), True),
        (pl.col("time").dt.epoch("ms"), True),
        # By themselves, the first batches would be read as times in 1970.
        (pl.col("time").dt.epoch("s") * (pl.int_range(pl.len()) > 250), False),
        (pl.col("time").dt.to_string("%Y-%m-%d %H:%M"), False),
        (pl.col("item") + 0.5 * (pl.int_range(pl.len()) == 500), False),
    ],
    ids=["timestamps", "milliseconds", "placeholders", "text", "floats"],
)
def test_a_file_is_cut_only_if_no_cell_depends_on_the_others(
    events, workspace, tmp_path, small_batches, monkeypatch, change, is_cut
):
    small_batches()
    monkeypatch.setattr(limits, "MAX_ROWS_IN_MEMORY", ROWS // 2)
    file = save(events.with_columns(change), tmp_path / "log.parquet")
    if is_cut:
        assert build(workspace, file, stages=())[0].counts["duplicates"] >= 12
    else:
        with pytest.raises(NextstopError, match="limit of 300 rows that are parsed at once"):
            build(workspace, file)


def test_too_many_rows_are_refused_before_any_is_parsed(events, workspace, tmp_path, monkeypatch):
    files = [save(events, tmp_path / f"{name}.parquet") for name in "ab"]
    monkeypatch.setattr(limits, "MAX_ROWS_IN_MEMORY", 1000)
    _, (raw,) = build(workspace, files, stages=[RAW_EVENTS])
    monkeypatch.setattr(parsed, "read_rows", None)
    with pytest.raises(NextstopError, match=r"b\.parquet takes .* 1,000 rows for the split random"):
        build(workspace, files, {"split.method": "random"})
    assert raw.facts["events"] + raw.facts["duplicates"] == 2 * len(events)


def test_what_no_single_batch_shows_still_fails_its_check(
    events, workspace, tmp_path, small_batches
):
    small_batches()
    file, settings = save(events, tmp_path / "log.parquet"), {"split.method": "global-time"}
    _, (raw, sequences, splits, _) = build(workspace, file, settings)
    read, ordered, parted = (
        raw.table("events"),
        sequences.table("sequences"),
        splits.table("splits"),
    )
    late = pl.int_range(pl.len()) >= BATCH
    first, last = (pl.col("user_id") == ordered["user_id"][end] for end in (0, -1))
    a_year_on = pl.col("timestamp") + pl.duration(days=365 * first)
    for stage, check, result, spoilt, fault in [
        (RAW_EVENTS, 0, raw, pl.concat([read, read.head(1)]), "only once"),
        (RAW_EVENTS, 0, raw, read.with_columns(order=pl.when(late).then(1.0)), "or for none"),
        (FILTERED_SEQUENCES, 0, sequences, ordered.sort(~last, maintain_order=True), "sorted"),
        (SPLITS, 1, splits, parted.with_columns(a_year_on), "ends before the next"),
    ]:
        assert fault in stage.checks[check].fault(result, lambda _, table=spoilt: table)
    far = read.with_columns(read["latitude"].scatter(2 * BATCH + 3, 99.0))
    assert f"99.0 in row {2 * BATCH + 3}" in RAW_EVENTS.checks[0].fault(raw, lambda _: far)


@pytest.fixture
def parsed_files(monkeypatch):
    """The names of the files whose rows have been read."""
    names, read_rows = [], parsed.read_rows

    def noting(source, *arguments):
        names.append(source.file.path.name)
        return read_rows(source, *arguments)

    monkeypatch.setattr(parsed, "read_rows", noting)
    return names


@pytest.mark.parametrize("row_order", [False, True])
def test_only_a_new_or_changed_file_is_parsed(events, workspace, tmp_path, parsed_files, row_order):
    columns = {role: name for role, name in COLUMNS.items() if not (row_order and role == "time")}
    settings = {"columns": columns, "row_order": row_order, "bad_rows": "reject"}
    folder, events = tmp_path / "days", events.drop("time") if row_order else events
    events = events.with_columns(events["lat"].scatter(7, 91.0))
    for day in (1, 2):
        save(events[200 * day - 200 : 200 * day], folder / f"{day}.parquet")
    build(workspace, folder, settings, [RAW_EVENTS])

    def parses():
        parsed_files.clear()
        result = RAW_EVENTS.materialize(Task(workspace.dataset("log"))).result
        names = list(parsed_files)
        afresh = Workspace.open(tmp_path / result.fingerprint)
        assert_same([result], build(afresh, folder, settings, [RAW_EVENTS])[1])
        return names, result

    save(events[400:], folder / "3.parquet")
    assert parses()[0] == ["3.parquet"]
    save(events[200:390], folder / "2.parquet")  # under row_order, that moves the later rows
    names, result = parses()
    assert names == ["2.parquet", "3.parquet"][: 1 + row_order]
    next(result.folder.glob("parsed/*/*/events.parquet")).write_bytes(b"damaged")
    assert parses()[0] == ["1.parquet", "2.parquet", "3.parquet"]


def test_other_settings_parse_every_file_again(events, workspace, tmp_path):
    _, (before,) = build(workspace, save(events, tmp_path / "log.parquet"), stages=[RAW_EVENTS])
    dataset = workspace.dataset("log")
    in_tokyo = replace(dataset.settings, time=replace(dataset.settings.time, zone="Asia/Tokyo"))
    after = RAW_EVENTS.materialize(Task(replace(dataset, settings=in_tokyo))).result
    shift = before.table("events")["timestamp"] - after.table("events")["timestamp"]
    assert shift.dt.total_hours().unique().to_list() == [9]
