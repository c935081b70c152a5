"""Guesses are tried on the values, and `add` refuses a reading that is plainly wrong."""

import json
import struct
from datetime import UTC, datetime
from io import BytesIO

import pytest
import xlsxwriter
from support import REAL_DATA

from nextstop.assets import add_dataset, recommend
from nextstop.assets.sources import read_events
from nextstop.assets.stages import apply_filters
from nextstop.models import NextstopError

UNFILTERED = {"filter.core": 0, "filter.min_length": 0}
MORNING = datetime(2021, 3, 1, 8, tzinfo=UTC)


@pytest.fixture
def add(workspace, tmp_path):
    def add(content, settings=(), name="log.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        given = UNFILTERED | dict(settings)
        return add_dataset(workspace, "log", tmp_path / name, settings=given, replace=True)

    return add


def events_of(workspace):
    dataset = workspace.dataset("log")
    return read_events(dataset.files, dataset.settings, dataset.places).events


@pytest.mark.parametrize(
    ("header", "cells", "settings"),
    [
        ("Date,Time,Local_Time", "Monday,8:00 or so,2021-03-01 08:00", {}),
        ("Date,Time,Local_Time", "week 9,08:00,2021-03-01 08:00", {}),
        ("time,date", "35,2021-03-01 08:00", {}),
        ("t_dat,price", "2021-03-01 08:00,0.05", {}),
        ("position,order_id,when", "1,1500000000,1614585600", {}),
        ("day,month,year,hour", "1,3,2021,8", {}),
        ("day,month,year,hour", "1,3,2021,8", {"columns.time": "year"}),
        ("day,month,year,hour", "1.0,3.0,2021.0,8.0", {}),
        ("Year,Month,Day,Time", "2021,March,01,8:00 AM", {}),
        ("date_day,date_month,date_year,date_hour,date_minute,date_second", "1,3,2021,8,0,0", {}),
        ("date,hour", "2021-03-01,8", {}),
        ("time", "2021-03-01 08", {}),
        ("time", "2021-03-01T08", {}),
        ("time", "1 March 2021 8 AM", {}),
        ("time", "2021030108", {}),
        ("time", "08h 01.03.21", {"time.format": "%Hh %d.%m.%y"}),
    ],
)
def test_the_values_decide_which_columns_hold_the_time(add, header, cells, settings):
    assert add(f"user,item,{header}\nu,i,{cells}\n", settings).span == (MORNING, MORNING)


def test_a_date_in_three_columns_must_exist_and_have_its_century(add):
    added = add("user,item,year,month,day\n" + "u,i,2021,3,1\n" * 3 + "u,j,21,3,15\nu,k,2021,2,30")
    assert "line 5" in added.bad_values and "line 6" in added.bad_values and not added.can_run


def test_numbers_that_only_count_give_the_order_and_no_times_in_1970(add):
    log = "user,item,timestamp\nu,a,20\nu,b,10\n"
    columns = add(log).settings.columns
    assert (columns.time, columns.order) == (None, "timestamp")
    with pytest.raises(NextstopError, match=r"falls in 1970.*columns\.order.*epoch"):
        add(log, {"columns.time": "timestamp"})
    assert add(log, {"time.format": "epoch"}).span[0].second == 10


def test_a_column_that_is_mostly_bad_is_refused_and_a_few_bad_rows_are_not_called_ready(
    workspace, nextstop, tmp_path
):
    (file := tmp_path / "log.csv").write_text("user,item,time\nu,a,soon\nu,b,later\n")
    ran = nextstop("add", "log", file)
    assert ran.code == 1 and "Most values of the time are bad" in ran.err
    assert workspace.names("datasets") == []
    file.write_text("user,item,time\nu,a,soon\nu,b,2021-03-01\nu,c,2021-03-02\n")
    ran = nextstop("add", "log", file)
    assert "log cannot run yet" in ran.out and "Next" not in ran.out


def sessions(giant, share=40):
    rows = (f"{n % 12},{giant if n < share else n % 4},{n},{1614585600 + n}" for n in range(60))
    return "\n".join(["session,user,item,time", *rows])


def test_anonymous_visitors_are_not_one_giant_user(add, workspace):
    for settings in ({}, {"columns.user": "user"}):
        with pytest.raises(NextstopError, match=r"'NA' has 40 of the 60.*sessions.*ignore_users"):
            add(sessions("NA"), settings)
    assert add(sessions("NA"), {"columns.user": "session"}).counts["users"] == 12
    added = add(sessions("NA"), {"filter.ignore_users": "NA"})
    assert (added.counts["kept_events"], added.warnings) == (20, ())
    kept, funnel, _ = apply_filters(events_of(workspace).lazy(), added.settings, scratch=None)
    assert "NA" not in kept.whole.collect()["user_id"] and funnel[0]["step"] == "less ignore_users"
    assert "'null' has 3 of the 60" in add(sessions("null", 3)).warnings[0]


def test_any_other_giant_user_needs_the_column_confirmed(add):
    with pytest.raises(NextstopError, match=r"'77' has 40 of the 60.*confirm the column"):
        add(sessions(77))
    assert "'77' has 40" in add(sessions(77), {"columns.user": "user"}).warnings[0]
    assert add(sessions(77, 20)).warnings == ()


@pytest.mark.parametrize("setting", ["filter.min_length", "filter.core"])
def test_a_filter_that_drops_most_users_is_named(add, setting):
    rows = [f"{user},a,{1614585600 + n}" for user in range(5) for n in range(1 + 3 * (user < 2))]
    (warning,) = add("\n".join(["user,item,time", *rows]), {setting: 3}).warnings
    assert f"only 2 of the 5 users. A lower {setting} would" in warning


@pytest.mark.parametrize("title", ['"Heroes" (live)', '"Unfinished'])
def test_tabs_without_quoting_are_read_and_commas_name_the_setting(add, title):
    log = f"user,track_id,time,title\nu,a,2021-03-01,{title}\nu,b,2021-03-02,Two\n"
    added = add(log.replace(",", "\t"))
    assert (added.counts["events"], added.settings.quotes) == (2, False)
    with pytest.raises(NextstopError, match=r"line 2: a double quote.*quotes = false"):
        add(log)
    assert add(log, {"quotes": False}).counts["events"] == 2


def test_a_quoted_file_with_tabs_that_is_cut_off_stays_refused(add):
    with pytest.raises(NextstopError, match="line 3: a double quote"):
        add('"user"\t"item"\n"u"\t"a"\n"u"\t"b')


BINARY = struct.pack("<dd", -73.5, 40.25).hex().upper()


@pytest.mark.parametrize(
    ("name", "cell", "warns"),
    [
        ("location", "POINT(-73.5 40.25)", False),
        ("shape", "SRID=4326;POINT Z (-73.5 40.25 12)", False),
        ("geom", "0101000020E6100000" + BINARY, False),
        ("geom", "0101000000" + BINARY, False),
        ("where", '{"type": "Point", "coordinates": [-73.5, 40.25]}', False),
        ("lon_lat", "(-73.5,40.25)", False),
        ("LatLng", "40.25, -73.5", False),
        ("position", "(40.25, -73.5)", True),
    ],
)
def test_a_position_in_one_column(add, workspace, name, cell, warns):
    added = add(f"user\titem\t{name}\ttime\nu\ta\t{cell}\t2021-03-01\nu\tb\t\t2021-03-02\n")
    found = events_of(workspace).select("latitude", "longitude").rows()
    assert found == [(40.25, -73.5), (None, None)]
    assert ["latitude first" in each for each in added.warnings] == [True] * warns


def test_a_shape_that_is_no_point_is_a_bad_value(add):
    points = "".join(f"u,{n},POINT(1 2),2021-03-01\n" for n in range(3))
    added = add(f"user,item,geom,time\n{points}u,b,LINESTRING(0 0),2021-03-02")
    assert "line 5, column 'geom': 'LINESTRING(0 0)'" in added.bad_values
    with pytest.raises(NextstopError, match="line 3, column 'geom': 'here'"):
        add("user,item,geom\nu,a,POINT(1 2)\nu,b,here\nu,c,there")


def test_nested_json_and_geojson(add, workspace):
    venue = {"id": "a", "location": {"lat": 40.25, "lng": -73.5}}
    nested = {"user": {"id": 7, "name": "x"}, "venue": venue, "createdAt": 1614585600}
    point = {"type": "Point", "coordinates": [-73.5, 40.25]}
    properties = {"user": 7, "item": "a", "time": "2021-03-01T08:00Z"}
    features = [{"type": "Feature", "geometry": point, "properties": properties}]
    geojson = json.dumps({"type": "FeatureCollection", "features": features})
    for name, text in {"a.jsonl": json.dumps(nested), "a.geojson": geojson}.items():
        assert add(text, name=name).warnings == ()
        found = events_of(workspace).select("user_id", "item_id", "timestamp", "^l.*tude$")
        assert found.rows() == [("7", "a", MORNING, 40.25, -73.5)]


def test_pairs_that_repeat_without_a_time_point_to_row_order(add):
    numbers = {"columns.user": 1, "columns.item": 2}
    with pytest.raises(NextstopError, match="row_order"):
        add("1 5\n1 6\n1 5\n")
    assert "row_order = true" in add("1 5\n1 6\n1 5\n", numbers).warnings[0]
    assert add("1 5\n1 6\n1 5\n", numbers | {"row_order": True}).counts["events"] == 3


@pytest.mark.parametrize(
    ("first", "second", "warns"),
    [
        ("Caf\u00e9", "Cafe\u0301", True),
        ("a b", "a\u00a0b", True),
        ("ab", "a\u200bb", True),
        ("470", "470.0", True),
        ("7", "007", False),
        ("Caf\u00e9", "Cafe", False),
    ],
)
def test_two_spellings_of_one_id_are_named(add, first, second, warns):
    added = add(f"user,item\nu,{first}\nu,{second}\n")
    pairs = [ascii(first) in each and ascii(second) in each for each in added.warnings]
    assert pairs == [True] * warns and added.counts["items"] == 2


@pytest.mark.parametrize(
    ("kinds", "nearest"),
    [
        ({"target": "purchse"}, "purchase"),
        ({"target": "purchse", "auxiliary": "view"}, "purchase"),
        ({"target": "purchase", "ignore": "veiw"}, "view"),
    ],
)
def test_a_misspelt_behaviour_is_refused_with_the_nearest(add, kinds, nearest):
    log = "user,item,time,action\nu,a,2021-03-01,View\nu,b,2021-03-02,purchase\n"
    with pytest.raises(NextstopError, match=f"Did you mean '{nearest}'"):
        add(log, {"behaviours": kinds})
    assert add(log, {"behaviours": {"target": "purchase", "ignore": "preview"}}).can_run


def test_places_may_be_a_second_sheet_and_their_columns_come_back(add, workspace, town):
    places = [["item", "geom", "name"], ["a", "POINT(2 1)", "Mill"], ["b", "POINT(4 3)", "Inn"]]
    visits = [["user", "item", "time"]]
    visits += [[user, "ab"[day % 2], f"2021-03-{day:02}"] for user in "uv" for day in range(1, 12)]
    with xlsxwriter.Workbook(buffer := BytesIO()) as book:
        for name, rows in {"Places": places, "Visits": visits}.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    for settings in ({}, {"member": "Visits", "places_member": "Places"}):
        assert add(buffer.getvalue(), settings, "log.xlsx").settings.places_member == "Places"
    town.name = "log"
    town.build("popular")
    lists = recommend(workspace, "log", "popular", users="u").lists
    assert sorted(lists.select("name", "latitude").rows()) == [("Inn", 3.0), ("Mill", 1.0)]


@pytest.mark.parametrize("address", ["https://example.invalid/a.csv", "mysql://u:secret@h/d"])
def test_an_address_that_cannot_be_read_is_refused_as_one(workspace, add, address):
    scheme = address.partition(":")[0]
    for attempt in (
        lambda: add_dataset(workspace, "log", address),
        lambda: add("user,item\nu,i", {"places": address}),
    ):
        with pytest.raises(NextstopError, match=f"begins with {scheme}:// cannot") as error:
            attempt()
        assert "secret" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("anonymous-sessions.csv", {"columns.user": "session_id"}),
        ("date-in-three-columns.tsv", {}),
        ("shop-hour-only.csv", {}),
        ("listens-stray-quote.tsv", {"columns.item": "track_id"}),
        ("checkins-point-column.csv", {}),
        ("fashion.csv", {}),
        ("pairs-in-order.txt", {"columns.user": 1, "columns.item": 2, "row_order": True}),
    ],
)
def test_one_log_in_the_layouts_of_seven_public_ones(workspace, name, settings):
    if not (path := REAL_DATA.parent / "inputs" / name).exists():
        pytest.skip("needs the folder inputs/, beside the one that NEXTSTOP_TEST_DATA names")
    added = add_dataset(workspace, "log", path, settings=UNFILTERED | settings)
    assert [added.counts[each] for each in ("events", "users", "items")] == [240, 12, 15]
    assert (
        "row_order" in settings
        or f"{added.span[0]:%F} {added.span[1]:%F}" == "2021-03-01 2021-04-08"
    )
