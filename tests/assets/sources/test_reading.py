"""Files as people save them."""

import gzip
from datetime import UTC, datetime

import polars as pl
import pytest

from nextstop.assets import add_dataset
from nextstop.assets.settings.sections import Time
from nextstop.assets.sources import limits
from nextstop.assets.sources.events import read_events
from nextstop.assets.sources.times import parse_times
from nextstop.models import NextstopError

CLEAN = """user_id,venue_id,utc_time,latitude,longitude,category
007,a,2012-04-13T18:00:09Z,40.5,-74.25,Café
7,b,2012-04-14T06:30:00Z,40.75,-74,Bar
"""
EXPECTED = [
    ("007", "a", datetime(2012, 4, 13, 18, 0, 9, tzinfo=UTC), 40.5, -74.25, "Café", 4 * 24 + 18),
    ("7", "b", datetime(2012, 4, 14, 6, 30, tzinfo=UTC), 40.75, -74.0, "Bar", 5 * 24 + 6),
]


@pytest.fixture
def read(workspace, tmp_path):
    def read(content, name="log.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        dotted = {key.replace("__", "."): value for key, value in settings.items()}
        added = add_dataset(workspace, "log", [path], settings=dotted, replace=True)
        return read_events([path], added.settings).events.drop("order", "domain", "is_target")

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ", "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\n", 1),
        CLEAN.replace("\n", "\n\n,,,,,\n"),
        "Check-ins, April,,,,\n\n" + CLEAN,
        CLEAN.replace("user_id,venue_id,utc_time", "User ID,VenueId,UTC Time"),
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
        CLEAN + CLEAN.splitlines()[1].replace("Café", "the same event again"),
    ],
)
def test_ordinary_variants_read_like_the_clean_file(read, content):
    assert read(content).rows() == EXPECTED


def test_gzip_parquet_odd_names_and_encodings(read, tmp_path):
    assert read(gzip.compress(CLEAN.encode()), "it's [1] *.csv.gz").rows() == EXPECTED
    assert read(CLEAN.encode("cp1252"), encoding="cp1252").rows() == EXPECTED
    with pytest.raises(NextstopError, match=r"log\.csv is not text in utf-8.*set `encoding`"):
        read(CLEAN.encode("cp1252"), encoding="utf-8")
    read(CLEAN).drop("hour_of_week").write_parquet(tmp_path / "typed")
    assert read((tmp_path / "typed").read_bytes(), "log.parquet").rows() == EXPECTED


@pytest.mark.parametrize(
    "text",
    [
        "2012-04-13T18:00:09Z",
        "2012-04-13 14:00:09",
        "2012-04-13 20:00:09+02:00",
        "2012-04-13T18:00:09.000+0000",
        "2012-04-13 18:00:09 UTC",
        "2012/04/13 14:00:09",
        "13.04.2012 14:00:09",
        "4/13/2012 2:00:09 PM",
        "13/04/2012 14:00:09",
        "Fri Apr 13 18:00:09 +0000 2012",
        "1334340009",
        "1334340009.0",
        "1334340009000",
        "1334340009000000000",
    ],
)
def test_spellings_of_one_instant_in_new_york(text):
    times = parse_times(pl.Series([text]), Time(zone="America/New_York"))
    assert times.to_list() == [EXPECTED[0][2]]


def test_the_zone_gives_the_local_hour(read):
    assert read(CLEAN, time__zone="Asia/Tokyo")["hour_of_week"].to_list() == [
        5 * 24 + 3,
        5 * 24 + 15,
    ]


def test_ambiguous_dates_are_refused_until_a_format_is_given(read):
    content = "user,item,time\n1,a,03/04/2012 10:00\n"
    with pytest.raises(NextstopError, match=r"day and month cannot be told apart.*time\.format"):
        read(content)
    assert read(content, time__format="%d/%m/%Y %H:%M")["timestamp"][0].month == 4


def test_every_bad_value_is_named_by_file_line_and_column(read):
    rows = [
        '1,a,1334340009,—,0,"two\nlines"',
        "",
        "1,b,1334340009,91,0,",
        ",c,1334340009,,,",
        "1,d,soon,0,0,",
    ]
    with pytest.raises(NextstopError) as error:
        read("A title\n" + CLEAN.splitlines()[0] + "\n" + "\n".join(rows))
    for part in (
        "log.csv has 4 bad values",
        "line 3, column 'latitude': '—'",
        "line 6, column 'latitude': '91'",
        "line 7, column 'user_id': an empty cell",
        "line 8, column 'utc_time': 'soon'",
        "Mend or remove",
    ):
        assert part in str(error.value)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "log.csv", "is empty"),
        (CLEAN.splitlines()[0], "log.csv", "no rows below the header"),
        (CLEAN.replace(",", "~"), "log.csv", "not clear which column holds the user"),
        (
            CLEAN.replace("utc_time", "a").replace("2012-", "x"),
            "log.csv",
            "--set columns.time=NAME",
        ),
        (CLEAN + "9,c,2012-04", "log.csv", "line 4: '9,c,2012-04' does not fit"),
        (CLEAN.replace("Bar", "Bar, Pub"), "log.csv", "line 3.*double quotes"),
        (gzip.compress(CLEAN.encode())[:-12], "log.csv.gz", "damaged"),
        (CLEAN, "log.parquet", "damaged, or not what its name says"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_nothing_is_written(
    read, workspace, content, name, message
):
    with pytest.raises(NextstopError, match=message) as error:
        read(content, name)
    assert name in str(error.value)
    assert workspace.names("datasets") == []


def test_a_dataset_is_not_overwritten_unasked(town):
    before = town.workspace.dataset_path("town").read_text()
    with pytest.raises(NextstopError, match="--replace"):
        add_dataset(town.workspace, "town", [town.file])
    assert town.workspace.dataset_path("town").read_text() == before


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_files_that_pass_the_limit_together_are_refused(kind, workspace, tmp_path, monkeypatch):
    files = [tmp_path / f"{name}.{kind}" for name in "ab"]
    for file in files:
        getattr(pl.read_csv(CLEAN.encode()), f"write_{kind}")(file)
    monkeypatch.setattr(limits, "MAX_ROWS", 4)
    add_dataset(workspace, "fits", files)
    monkeypatch.setattr(limits, "MAX_ROWS", 3)
    with pytest.raises(NextstopError, match=rf"b\.{kind} takes the dataset past the limit of 3"):
        add_dataset(workspace, "too-large", files)


def test_a_missing_coordinate_may_be_spelt_out(read):
    events = read(CLEAN.replace("40.5,-74.25", "NA,NaN"))
    assert events["latitude"].to_list() == [None, 40.75]


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (
            'user\titem\tts\tnote\n1\ta\t1\t"Best\n2\tb\t2\tok\n3\tc\t3\tin town"\n',
            "line 2: a quoted",
        ),
        ("user,item\n1.23457E+17,a\n", "rounded long numbers"),
        ('user,item,ts,note\nE+,a,1,"two\nlines, well"\n', None),
    ],
)
def test_what_looks_damaged_gets_a_warning(workspace, tmp_path, content, warning):
    (tmp_path / "log.txt").write_text(content)
    added = add_dataset(workspace, "log", tmp_path / "log.txt", settings={"filter": {"core": 0}})
    assert [warning in each for each in added.warnings] == [True] * bool(warning)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", "user,item\n1,a\nuser,item\n2,b\n", "line 3, column 'user'"),
        ("log.json", '[\n{"user":1,"item":2},\n{"user":1,"it', "not valid JSON, or is cut off"),
    ],
)
def test_a_second_header_and_a_cut_off_json_array_are_named(read, name, content, message):
    with pytest.raises(NextstopError, match=message):
        read(content, name)
