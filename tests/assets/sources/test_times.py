"""Times that could be misread without anyone's noticing."""

from datetime import UTC, datetime

import polars as pl
import pytest

from nextstop.assets import add_dataset
from nextstop.assets.settings.sections import Time
from nextstop.assets.sources.events import read_events
from nextstop.assets.sources.times import parse_times
from nextstop.models import NextstopError

TOKYO = {"time.zone": "Asia/Tokyo"}


def at(*fields):
    return datetime(*fields, tzinfo=UTC)


@pytest.fixture
def write(tmp_path):
    def write(header, *cells, name="log.csv"):
        rows = (f"u,{number},{cell}" for number, cell in enumerate(cells))
        (tmp_path / name).write_text("\n".join([f"user,item,{header}", *rows]))
        return tmp_path / name

    return write


@pytest.fixture
def times(workspace, write):
    def times(header, *cells, settings=None):
        added = add_dataset(workspace, "log", file := write(header, *cells), settings=settings)
        return read_events([file], added.settings).events.select("timestamp", "hour_of_week").rows()

    return times


@pytest.mark.parametrize(
    ("usual", "time"),
    [
        ("20240304", at(2024, 3, 4)),
        ("2024030410", at(2024, 3, 4, 10)),
        ("202403041005", at(2024, 3, 4, 10, 5)),
        ("20240304100507", at(2024, 3, 4, 10, 5, 7)),
        ("1709546700", at(2024, 3, 4, 10, 5)),
        ("1709546700000", at(2024, 3, 4, 10, 5)),
        ("1999999999", at(2033, 5, 18, 3, 33, 19)),
    ],
)
@pytest.mark.parametrize("odd", ["0", "n/a", "1709546"])
def test_one_odd_cell_is_bad_and_changes_no_other(usual, time, odd):
    assert parse_times(pl.Series([usual, odd, usual]), Time()).to_list() == [time, None, time]


def test_small_numbers_still_give_an_order():
    times = parse_times(pl.Series(["0", "2"]), Time())
    assert times.to_list() == [at(1970, 1, 1), at(1970, 1, 1, 0, 0, 2)]


@pytest.mark.parametrize(
    ("header", "cell", "message"),
    [
        ("date", "45355", "day numbers"),
        ("shown_at,clicked_at", "2024-03-04 09:00,2024-03-04 10:00", "which column holds the time"),
        ("order,shown,clicked", "1,2024-03-04,2024-03-05", "which column holds the time"),
        ("order,order_date", "1,4/3/2024", "day and month cannot be told apart"),
    ],
)
def test_doubt_is_refused(times, header, cell, message):
    with pytest.raises(NextstopError, match=message):
        times(header, cell)


@pytest.mark.parametrize(
    ("header", "cell", "settings", "hour"),
    [
        ("Time (GMT+9)", "2024-03-04 19:00", {"columns.time": "Time (GMT+9)"}, 19),
        (
            "CheckOutCompleted",
            "2024-03-04 19:00",
            {"columns.time": "CheckOutCompleted"} | TOKYO,
            19,
        ),
        ("CreatedUtcDate", "2024-03-04 10:00", {"columns.time": "CreatedUtcDate"} | TOKYO, 19),
        ("date_utc,time", "2024-03-04,10:00", TOKYO, 19),
        ("time", "2024-03-04T10:00Z", {"time.format": "%Y-%m-%dT%H:%MZ"} | TOKYO, 19),
        ("time,timezone", "2024-03-04 19:00,asia/tokyo", None, 19),
        ("time,timezone", "2024-03-04T10:00:00Z,America/New_York", None, 5),
        ("utc_time,timezone", "2024-03-04 10:00,America/New_York", None, 5),
    ],
)
def test_ten_oclock_in_greenwich(times, header, cell, settings, hour):
    assert times(header, cell, settings=settings) == [(at(2024, 3, 4, 10), hour)]


def test_a_column_of_zones_follows_summer_time_and_may_hold_offsets(times):
    cells = ("2024-01-01 10:00,America/New_York", "2024-07-01 10:00,America/New_York")
    found = times("time,tz", *cells, "2024-07-01 10:00,+05:30")
    assert found == [
        (at(2024, 1, 1, 15), 10),
        (at(2024, 7, 1, 14), 10),
        (at(2024, 7, 1, 4, 30), 10),
    ]


def test_the_order_of_day_and_month_is_kept_for_files_that_do_not_tell(workspace, write):
    early, late = write("time", "05/06/2024", name="a.csv"), write("time", "25/05/24 10:00")
    added = add_dataset(workspace, "log", [early, late])
    assert added.span == (at(2024, 5, 25, 10), at(2024, 6, 5))
    settings = workspace.dataset("log").settings
    assert read_events([early], settings).events["timestamp"].to_list() == [at(2024, 6, 5)]
    with pytest.raises(NextstopError, match="'05/25/2024' should be a time"):
        read_events([write("time", "05/25/2024")], settings)
