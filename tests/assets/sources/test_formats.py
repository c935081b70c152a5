"""Every format and layout that a file may have, local hours, rejects, and a table of places."""

import bz2
import gzip
import json
import lzma
import zipfile
from datetime import UTC, date, datetime, time
from io import BytesIO

import polars as pl
import pytest
import xlsxwriter
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import REAL_DATA
from xopen import xopen

from nextstop.assets import add_dataset
from nextstop.assets.sources.clock import parse_offsets
from nextstop.assets.sources.events import read_events
from nextstop.models import NextstopError

CLEAN = (
    "user_id,item_id,time,category\n007,12,2012-04-13T18:00:09Z,Café\n7,13,2012-04-14T06:30:00Z,\n"
)
FIRST, SECOND = (
    datetime(2012, 4, 13, 18, 0, 9, tzinfo=UTC),
    datetime(2012, 4, 14, 6, 30, tzinfo=UTC),
)
EXPECTED = [("007", "12", FIRST, "Café"), ("7", "13", SECOND, None)]
FRIDAY = 4 * 24


@pytest.fixture
def read(workspace, tmp_path):
    def read(files, settings=()):
        files = files if isinstance(files, dict) else {"log.csv": files}
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        paths = [tmp_path / name for name in files]
        add_dataset(workspace, "log", paths, settings=dict(settings), replace=True)
        dataset = workspace.dataset("log")
        return read_events(dataset.files, dataset.settings, dataset.places)

    return read


def rows(read, *more):
    return read.events.select("user_id", "item_id", "timestamp", *more).rows()


def zipped(members):
    with zipfile.ZipFile(buffer := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def zstd(content):
    with xopen(buffer := BytesIO(), "wb", format="zst", threads=0) as file:
        file.write(content)
    return buffer.getvalue()


def workbook(**sheets):
    options = {"default_date_format": "yyyy-mm-dd hh:mm:ss", "remove_timezone": True}
    with xlsxwriter.Workbook(buffer := BytesIO(), options) as book:
        for name, table in sheets.items():
            sheet, clock = book.add_worksheet(name), book.add_format({"num_format": "hh:mm:ss"})
            for number, row in enumerate(table):
                for column, cell in enumerate(row):
                    sheet.write(number, column, cell, clock if isinstance(cell, time) else None)
    return buffer.getvalue()


SHEET = [["Check-ins"], [], ["User ID", "Item ID", "Time", "Category"], ["007", 12, FIRST, "Café"]]
SHEET += [[], [7, 13, SECOND]]
OBJECTS = [
    {"user_id": "007", "item_id": 12, "time": 1334340009000, "category": "Café"},
    {"time": 1334385000000, "item_id": "13", "user_id": 7, "note": {"a": 1}},
]
LINES = "\n\n".join(map(json.dumps, OBJECTS))
RAW = CLEAN.encode()
FILES = {
    "a.csv.bz2": bz2.compress(RAW),
    "a.CSV.XZ": lzma.compress(RAW),
    "a.csv.zst": zstd(RAW),
    "a.zip": zipped({"export/": "", "export/a.csv": RAW, "__MACOSX/export/._a.csv": "x"}),
    "lines.zip": zipped({"a.jsonl": LINES}),
    "a.xlsx": workbook(Empty=[], Data=SHEET),
    "a.jsonl": LINES,
    "array.json": json.dumps(OBJECTS),
    "indented.json": json.dumps(OBJECTS, indent=1),
    "answer.json": json.dumps({"pages": [1], "result": {"rows": OBJECTS}}),
    "indented-answer.json": json.dumps({"rows": OBJECTS}, indent=2),
    "a.json.gz": gzip.compress(LINES.encode()),
    "western.csv": CLEAN.encode("cp1252"),
    "unicode.txt": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "big-endian.txt": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "old-mac.csv": CLEAN.replace("\n", "\r"),
    "colons.dat": CLEAN.replace(",", "::"),
    "spaces.txt": CLEAN.replace(",\n", ',""\n').replace(",", " "),
    "typed.inter": CLEAN.replace("_id", "_id:token").replace("time", "time:float"),
    "hinted.csv": "sep=;\n" + CLEAN.replace(",", ";"),
    "padded.csv": CLEAN.replace("é\n", "é,,,\n"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_format_reads_like_the_clean_file(read, name):
    found = read({name: FILES[name]})
    assert rows(found, "category") == EXPECTED
    assert bool(found.warnings) == (name == "western.csv")


@pytest.mark.parametrize("name", ["a.csv.bz2", "a.CSV.XZ", "a.csv.zst", "a.zip", "a.xlsx"])
def test_a_cut_off_archive_is_named(read, name):
    with pytest.raises(NextstopError, match=f"{name} is damaged"):
        read({name: FILES[name][:-20]})


@pytest.mark.parametrize(
    "file",
    [
        {"two.zip": zipped({"in/notes.txt": "a", "in/data": RAW})},
        {"two.xlsx": workbook(Notes=[["a"]], Data=SHEET)},
    ],
)
def test_one_of_several_members_is_asked_for(read, file):
    with pytest.raises(NextstopError, match=r"(?i)holds '.*notes.*data'.*--set member="):
        read(file)
    assert rows(read(file, {"member": "*data"}), "category") == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "007::12::5::1334340009\n7::13::3::1334385000\n",
        "My ratings\n\n007;12;5;1334340009;\n7;13;3,5;1334385000;\n",
        "007,12,5.0,1334340009\r\n7,13,3.5,1334385000\r\n",
        "\n007\t2012-04-13T18:00:09Z\t1.5\t-2\t12\n7\t2012-04-14T06:30:00Z\t0\t0\t13",
        "007\t12\tc\tA, B\t1\t2\t540\tFri Apr 13 18:00:09 +0000 2012\n"
        "7\t13\tc\tC\t1\t2\t540\tSat Apr 14 06:30:00 +0000 2012",
    ],
)
def test_published_layouts_need_no_header(read, text):
    assert rows(read(text)) == [row[:3] for row in EXPECTED]


def test_any_other_file_without_a_header_has_numbered_columns(read):
    text = "1334340009;12;007\n1334385000;13;7\n"
    with pytest.raises(NextstopError, match="by its number from 1"):
        read(text)
    numbers = {"columns.user": 3, "columns.item": 2, "columns.time": 1}
    assert rows(read(text, numbers)) == [row[:3] for row in EXPECTED]
    swapped = read("12,007,5,1334340009", {"columns.user": 2, "columns.item": 1})
    assert rows(swapped) == [EXPECTED[0][:3]]


@pytest.mark.parametrize(
    ("header", "cells", "zone", "hour"),
    [
        ("time", "2012-04-13T18:00:09Z", "UTC", 18),
        ("time", "2012-04-13T14:00:09-04:00", "UTC", 14),
        ("time", "Fri Apr 13 23:30:09 +0530 2012", "UTC", 23),
        ("time", "2012-04-13T14:00:09-04:00", "Europe/Berlin", 20),
        ("time", "2012-04-13 20:00:09", "Europe/Berlin", 20),
        ("UTC time", "2012-04-13 18:00:09", "Europe/Berlin", 20),
        ("utc_time,timezoneOffset", "2012-04-13 18:00:09,-240", "Asia/Tokyo", 14),
        ("time,utc_offset", "2012-04-13 14:00:09,-04:00", "UTC", 14),
        ("time,utc_offset", "1334340009,5.5", "UTC", 23),
        ("time,timezone", "1334340009,32400", "UTC", 27),
        ("time,timezone", "1334340009,Eastern", "UTC", 18),
        ("local_time,utc_time", "2012-04-13 14:00:09+00:00,2012-04-13T18:00:09Z", "UTC", 18),
        ("Date,Time", "13.04.2012,20:00:09", "Europe/Berlin", 20),
        ("Time,Check-in date", "6:00:09 PM,4/13/2012", "UTC", 18),
        ("date,time", "2012-04-13,2012-04-13 18:00:09", "UTC", 18),
    ],
)
def test_one_instant_and_its_local_hour(read, header, cells, zone, hour):
    found = read(f"user,item,{header}\nu,i,{cells}\n", {"time.zone": zone})
    assert rows(found, "hour_of_week") == [("u", "i", FIRST, FRIDAY + hour)]


def test_a_sheets_date_and_time_of_day_are_joined(read):
    sheet = [["user", "item", "date", "time"], ["u", "i", date(2012, 4, 13), time(18, 0, 9)]]
    assert rows(read({"a.xlsx": workbook(Data=sheet)})) == [("u", "i", FIRST)]


@pytest.mark.parametrize(
    ("cells", "minutes"),
    [
        (["0", "0", "0", "60"], [0, 0, 0, 60]),
        (["-240", "-300.0", "9999", "x"], [-240, -300, None, None]),
        (["+0530", "-04:00", "UTC+9", "Z", "+99:00"], [330, -240, 540, 0, None]),
        (["-4", "5,5"], [-240, 330]),
    ],
)
def test_offsets(cells, minutes):
    assert parse_offsets(pl.Series(cells)).to_list() == minutes


PLACES = "ID;Lat;Lng;Category\n12;40,5;-74;Bar\n99;1;1;Unused\n"


def test_a_table_of_places_is_found_and_joined(read, workspace):
    events = CLEAN.replace(",category", ",note")
    found = read({"places.csv": PLACES, "log.csv": events})
    assert rows(found, "latitude", "category")[0] == ("007", "12", FIRST, 40.5, "Bar")
    assert found.warnings == ["places.csv lacks 1 of 2 items, such as '13'."]
    before = workspace.dataset("log").digests
    with pytest.raises(NextstopError, match="line 4: the item '12' has an earlier row"):
        read({"places.csv": PLACES + "12;1;1;Bar", "log.csv": events})
    assert workspace.dataset("log").digests != before
    with pytest.raises(NextstopError, match=r"lacks 2 of 2 items.*first id is '12.0'"):
        read({"places.csv": PLACES.replace("12;", "12.0;"), "log.csv": events})


def test_bad_rows_can_be_let_through_to_the_rejects(town):
    good = len(town.events)
    town.append('u,i,"two\nlines",—,200,2024-03-01T10:00:00Z')
    town.append("\nu,i,cut")
    town.append("u,i,Bar,91,0,2024-03-01T10:00:00Z")
    with pytest.raises(NextstopError, match=f"line {good + 5}: 'u,i,cut' does not fit"):
        town.build()
    town.configure(bad_rows="reject")
    town.build("popular")
    assert town.query('SELECT line, "column", value FROM rejects').rows() == [
        (good + 2, "latitude", "—"),
        (good + 2, "longitude", "200"),
        (good + 5, None, "u,i,cut"),
        (good + 6, "latitude", "91"),
    ]
    funnel = town.query("SELECT step, events FROM funnel").rows()
    assert funnel[:2] == [("read", good + 3), ("less bad rows", good)]
    assert "3 bad row(s) are left out" in town.report()[1]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (CLEAN.replace("Café", '"Café'), "line 2: a double quote opens a cell"),
        ("user,item,time\nu,i,soon\n", "every row is bad.*line 2"),
        ({"a.json": "[1, 2]"}, "an array of JSON objects, or one object on each line"),
    ],
)
def test_what_would_lose_good_rows_is_never_let_through(read, files, message):
    with pytest.raises(NextstopError, match=message):
        read(files, {"bad_rows": "reject"})


def test_bad_lines_of_json_and_rows_of_a_sheet_are_named(read):
    lines = {"a.jsonl": LINES + '\n{"user_id": 1, "it\n{"user_id": 1, "time": 1334340009000}'}
    with pytest.raises(NextstopError, match=r"line 4: .* is not a JSON object"):
        read(lines)
    rejects = read(lines, {"bad_rows": "reject"}).rejects
    assert rejects.select("line", "column").rows() == [(4, None), (5, "item_id")]
    with pytest.raises(NextstopError, match="line 7, column 'Time': 'soon'"):
        read({"a.xlsx": workbook(Data=[*SHEET, [1, 1, "soon"]])})


ids = st.text("ab01 ,;|\t\"'é=<\n", min_size=1, max_size=5).map(str.strip).filter(bool)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(ids, ids, st.integers(10**9, 2 * 10**9)), min_size=1, unique=True),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_ids_come_back_as_they_were_written(read, events, separator, end, encoding):
    frame = pl.DataFrame(events, ["user", "item", "time"], orient="row")
    text = frame.write_csv(separator=separator, line_terminator=end)
    expected = [(u, i, datetime.fromtimestamp(t, UTC)) for u, i, t in events]
    assert rows(read(text.encode(encoding), {"time.format": "epoch"})) == expected


SAMPLES = {
    "kaggle-tky.csv": ((8235, 1467, 4331), 2 * 24 + 3),
    "tsmc-tky-rebuilt.txt": ((4000, 1067, 2567), 2 * 24 + 6),
    "snap-gowalla.txt": ((10_000, 48, 6541), 24 + 23),
    "recbole-nyc-rebuilt.inter recbole-nyc.item": ((5000, 585, 2101), 24 + 14),
    "getnext-nyc.csv": ((3000, 301, 1375), FRIDAY + 16),
}


def sample(names):
    paths = [REAL_DATA / "formats" / f"{name}.gz" for name in names.split()]
    if not paths[0].exists():
        pytest.skip(
            "needs the real samples in formats/; set NEXTSTOP_TEST_DATA to the folder above"
        )
    return paths


@pytest.mark.parametrize("names", SAMPLES)
def test_published_samples_need_no_flags(workspace, names):
    added, (sizes, first_hour) = add_dataset(workspace, "log", sample(names)), SAMPLES[names]
    assert tuple(added.counts[name] for name in ("events", "users", "items")) == sizes
    dataset = workspace.dataset("log")
    events = read_events(dataset.files, dataset.settings, dataset.places).events
    assert (events["hour_of_week"][0], events["latitude"].null_count()) == (first_hour, 0)
    assert "tsmc" not in names or (events["category"] == "Café").sum() == 75


def test_the_last_line_of_a_cut_off_sample_is_named(workspace):
    with pytest.raises(NextstopError, match=r"line \d+: '95,4b56bde5f964a520041a28e3,4bf58d'"):
        add_dataset(workspace, "log", sample("kaggle-tky-cut-mid-row.csv"))


def test_a_sheet_named_by_a_year_with_a_long_id_while_excel_has_it_open(workspace, tmp_path):
    rows = [["user", "item"], [1234567890123450000, 7]]
    (tmp_path / "a.xlsx").write_bytes(workbook(**{"2023": SHEET, "2024": rows}))
    (tmp_path / "~$a.xlsx").write_text("a lock")
    add_dataset(workspace, "log", tmp_path / "*.xlsx", settings={"member": 2024})
    dataset = workspace.dataset("log")
    events = read_events(dataset.files, dataset.settings).events
    assert events.select("user_id", "item_id").rows() == [("1234567890123450000", "7")]
