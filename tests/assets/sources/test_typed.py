"""Parquet as other programs write it, folders of it, and data frames."""

import struct
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from nextstop.assets import add_dataset, export, recommend
from nextstop.assets.sources import read_events, reading_notes
from nextstop.assets.stages import RAW_EVENTS
from nextstop.assets.store import Task
from nextstop.models import NextstopError

MORNING = datetime(2021, 3, 1, 8, tzinfo=UTC)
KEY = UUID("12345678-9abc-def0-ffff-ffffffffffff")
ODD_TYPES = {
    "uuid": pa.array([KEY.bytes], pa.uuid()),
    "binary": pa.array([b"\xff\x00"]),
    "duration": pa.array([timedelta(minutes=1)]),
    "offset": pa.array([MORNING], pa.timestamp("us", "+05:30")),
    "wide": pa.array([Decimal(1)], pa.decimal256(76, 38)),
    "map": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
    "records": pa.array([[{"a": 1}]]),
    "nothing": pa.nulls(1),
}


@pytest.fixture
def read(workspace):
    def read(files, **settings):
        add_dataset(workspace, "log", files, settings=settings, replace=True)
        dataset = workspace.dataset("log")
        return read_events(dataset.files, dataset.settings).events

    return read


@pytest.fixture
def parquet(tmp_path):
    def parquet(options=None, name="log.parquet", **columns):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        table = pa.table({"user": ["u"], "item": ["i"], "time": [MORNING]} | columns)
        pq.write_table(table, path, **options or {})
        return path

    return parquet


def test_unused_columns_may_have_any_type(read, parquet):
    assert read(parquet(**ODD_TYPES))["timestamp"].to_list() == [MORNING]


@pytest.mark.parametrize(
    ("ids", "text"),
    [
        (ODD_TYPES["uuid"], str(KEY)),
        (ODD_TYPES["binary"], "ff00"),
        (pa.array([b"abc"]), "abc"),
        (ODD_TYPES["wide"], "1"),
        (pa.array([Decimal(100)], pa.decimal128(38, 9)), "100"),
        (pa.array([Decimal(0)], pa.decimal128(38, 9)), "0"),
        (pa.array([470.0]), "470"),
        (pa.array([" a "]).dictionary_encode(), "a"),
        (pa.array([{"id": 5, "name": "x"}]), "5"),
    ],
)
def test_ids_are_read_as_they_were_written(read, parquet, ids, text):
    assert read(parquet(item=ids))["item_id"].to_list() == [text]


def test_times_keep_their_instant(read, parquet, workspace):
    def first(path, zone):
        return read(path, time={"zone": zone}).select("timestamp", "hour_of_week").row(0)

    assert first(parquet(time=ODD_TYPES["offset"]), "UTC") == (MORNING, 13)
    assert first(parquet(time=[datetime(2021, 3, 1, 17)]), "Asia/Tokyo") == (MORNING, 17)
    assert reading_notes([parquet()], workspace.dataset("log").settings) == {}
    spark = parquet({"use_deprecated_int96_timestamps": True, "store_schema": False})
    assert first(spark, "Asia/Tokyo") == (MORNING, 17)
    assert reading_notes([spark], workspace.dataset("log").settings)  # 0.1.0 had shifted them


def test_a_geoparquet_point(read, parquet):
    path = parquet(geometry=[struct.pack("<BIdd", 1, 1, -73.51, 40.26)])
    assert read(path).select("latitude", "longitude").rows() == [(40.26, -73.51)]


def test_a_bad_typed_value_is_named_by_its_row(workspace, parquet):
    columns = {"user": ["u"] * 3, "item": [1, 2, 3], "time": [MORNING, None, MORNING]}
    path = parquet(**columns, lat=[1.0, float("nan"), 91.5], lon=[1.0] * 3)
    bad = add_dataset(workspace, "log", path).bad_values
    assert (
        "2 bad values" in bad
        and "row 2, column 'time'" in bad
        and "row 3, column 'lat': '91.5'" in bad
    )


def test_a_folder_gives_its_partitions_as_columns(read, parquet, tmp_path, workspace):
    for day, kind in ((10, "Tea%20room"), (2, "__HIVE_DEFAULT_PARTITION__")):
        parquet(name=f"lake/day={day}/category={kind}/part-0.snappy.parquet", item=[day])
    parquet(name="lake/_temporary/0/part-1.parquet", item=["unfinished"])
    (tmp_path / "lake/_SUCCESS").touch()
    events = read(tmp_path / "lake")
    assert events.select("item_id", "category").rows() == [("2", None), ("10", "Tea room")]
    before = RAW_EVENTS.fingerprint(Task(workspace.dataset("log")))
    (room := tmp_path / "lake/day=10/category=Tea%20room").rename(room.with_name("category=Bar"))
    assert RAW_EVENTS.fingerprint(Task(workspace.dataset("log"))) != before


FRAMES = {
    "Polars": lambda frame: frame,
    "lazy": pl.DataFrame.lazy,
    "Arrow": pl.DataFrame.to_arrow,
    "pandas": lambda frame: frame.to_pandas().set_index("user_id"),
    "pandas with categories": lambda frame: frame.to_pandas().astype({"place_id": "category"}),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_a_frame_gives_the_events_and_the_lists_that_its_file_does(read, town, kind):
    frame = FRAMES[kind](pl.read_csv(town.file, try_parse_dates=True))
    assert_frame_equal(read(frame), read(town.file))
    town.build("most-visited")
    own, given = (
        recommend(town.workspace, "town", "most-visited", history=h) for h in (None, frame)
    )
    assert_frame_equal(given.lists, own.lists)


def test_a_frame_that_replaces_another_leaves_no_copy_of_it(read, workspace):
    for user in "uv":
        read(pl.DataFrame({"user": [user], "item": ["i"]}))
    with pytest.raises(NextstopError):
        read(pl.DataFrame({"a": [1]}))
    assert pl.read_parquet(workspace.root / "frames")["user"].to_list() == ["v"]


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"user": [], "item": []}), "The frame `files` has no rows"),
        (pl.DataFrame(), "The frame `files` has no rows"),
        (pd.DataFrame({"user": [1, "a"], "item": [1, 2]}), "The frame `files` cannot be read"),
        (pl.DataFrame({"a": [1], "b": [2]}), "The frame `files`: it is not clear which column"),
        ([pl.DataFrame({"a": [1]})], "`files` should be paths, an address, or one data frame"),
    ],
)
def test_a_frame_that_is_refused_is_named_and_leaves_nothing(workspace, frame, message):
    with pytest.raises(NextstopError, match=message):
        add_dataset(workspace, "log", frame)
    assert [path for path in workspace.root.rglob("*") if path.is_file()] == []


@pytest.mark.parametrize("kind", ["check-ins", "offsets", "behaviours", "row order"])
def test_the_view_events_and_an_exports_events_are_histories(town, tmp_path, nextstop, kind):
    rows, settings = town.events, {"filter.core": 0, "filter.min_length": 0}
    if kind == "offsets":
        rows = rows.with_columns(utc_offset=pl.lit("+05:30"))
    if kind == "behaviours":
        liked = rows.gather_every(3).with_columns(action=pl.lit("add to list"))
        rows = pl.concat([rows.with_columns(action=pl.lit("view")), liked])
        settings["behaviours.target"] = "add to list"
    if kind == "row order":
        rows, settings["row_order"] = rows.select("user_id", "place_id"), True
    add_dataset(town.workspace, "town", rows, settings=settings, replace=True)
    model = {"offsets": "most-visited-now", "behaviours": "sasrec-sets@epochs=1"}.get(kind, "tiny")
    model = "gru4rec@epochs=1" if kind == "row order" else model
    town.build(model)
    export(town.workspace, "town", model, tmp_path / "model")
    (view := tmp_path / "view.csv").write_text(nextstop("query", "FROM events", "--csv").out)
    histories = [tmp_path / "model/events.parquet"]
    histories += [] if kind == "offsets" else [town.query("FROM events"), view]
    at = {"at": "2030-01-01T10:00:00+05:30"} if kind == "offsets" else {}
    own = recommend(town.workspace, "town", model, **at).lists
    for history in histories:
        assert_frame_equal(
            recommend(town.workspace, "town", model, history=history, **at).lists, own
        )
