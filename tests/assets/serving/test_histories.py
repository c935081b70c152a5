"""Histories that are updated by the event, and times as people type them."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextstop.assets.serving.histories import EVENT, NO_EVENTS, histories_of, joined
from nextstop.assets.serving.moments import Moment, hour_of_week, microseconds, read_time
from nextstop.assets.settings import DatasetSettings, validate
from nextstop.assets.sources import duplicates
from nextstop.assets.stages import as_sets, in_order
from nextstop.assets.store import IdMap
from nextstop.models import SettingError

KINDS = pl.DataFrame({"name": ["click", "like"], "is_target": [False, True]})


def settings_of(columns=(), **tables):
    named = {"user": "u", "item": "i", "time": "t", **dict(columns)}
    return validate(DatasetSettings, {"files": ["log.csv"], "columns": named, **tables})


def id_map(behaviours):
    absent = {
        "domain": pl.String,
        "category": pl.String,
        "latitude": pl.Float64,
        "longitude": pl.Float64,
    }
    items = pl.DataFrame({"item_id": list("abc"), "is_target": True})
    items = items.with_columns(pl.lit(None, kind).alias(name) for name, kind in absent.items())
    return IdMap(items, pl.DataFrame({"user_id": ["x"]}), behaviours)


ROWS = st.lists(
    st.tuples(st.sampled_from("xy"), st.sampled_from("abcd"), st.integers(0, 12), st.booleans()),
    min_size=1,
    max_size=25,
)


@pytest.mark.parametrize("with_behaviours", [False, True])
@given(ROWS, st.integers(0, 10), st.integers(1, 8))
def test_events_added_later_give_the_histories_of_training(with_behaviours, drawn, stored, step):
    kinds = {"target": ["like"], "auxiliary": ["click"], "merge_minutes": 2}
    settings = (
        settings_of({"behaviour": "b"}, behaviours=kinds) if with_behaviours else settings_of()
    )
    known = id_map(KINDS if with_behaviours else None)
    rows = pl.DataFrame(drawn, ["user_id", "item_id", "minute", "has_target"], orient="row")
    rows = rows.with_columns(
        timestamp=(pl.col("minute") * 60_000_000).cast(pl.Datetime("us", "UTC")),
        hour_of_week=pl.col("minute"),
        domain=pl.lit(None, pl.String),
        order=pl.lit(None, pl.Float64),
    )
    if with_behaviours:  # the rows of one visit come in their order
        done = pl.when("has_target").then(pl.lit(["like"])).otherwise(pl.lit(["click"]))
        rows = rows.with_columns(behaviours=done).sort("minute", maintain_order=True)
        rows = rows.filter(~duplicates(rows))
    first = rows[:stored]
    histories = histories_of([first.filter(~duplicates(first))], known, settings)
    for more in rows[stored:].iter_slices(step):
        for user, events in histories_of([more], known, settings).items():
            histories[user] = joined(histories.get(user, NO_EVENTS), events, settings)
    events = in_order(as_sets(rows.filter(~duplicates(rows)), settings))
    log, users = known.log(events, repeats=True)
    assert sorted(histories) == users.to_list()
    found = np.concatenate([histories[user] for user in users])
    assert [len(histories[user]) for user in users] == np.diff(log.offsets).tolist()
    assert found["item"].tolist() == log.item.tolist()
    assert (found["time"] // 1_000_000).tolist() == log.time.tolist()
    assert not with_behaviours or found["behaviour"].tolist() == log.behaviour.tolist()


NEW_YORK = settings_of(time={"zone": "America/New_York"})


@pytest.mark.parametrize(
    "when",
    [
        "2012-04-03 18:00",
        " 2012-04-03T22:00:00Z ",
        "2012-04-04T00:00+02:00",
        "2012-04-04T00:00:00 02:00",
        "2012-04-04 00:00 UTC+2",
        "2012-04-03 22:00 UTC",
        "2012/04/03 6pm",
        "3 April 2012, 6:00 PM",
        "Tue Apr 03 22:00:00 +0000 2012",
        "03.04.2012 18:00",
        "201204031800",
        "1333490400",
        1333490400000,
        datetime(2012, 4, 3, 18),
        datetime(2012, 4, 3, 22, tzinfo=UTC),
    ],
)
def test_one_time_in_many_spellings(when):
    assert Moment.of(when, NEW_YORK) == Moment(1333490400 * 1_000_000)


def test_days_that_depend_on_today_or_on_the_settings():
    today = datetime.now(ZoneInfo("America/New_York")).date()
    assert read_time("18:30", NEW_YORK).date() - today in (timedelta(0), timedelta(1))
    assert read_time("tomorrow 8am", NEW_YORK) - read_time("7:00", NEW_YORK) == timedelta(hours=25)
    friday = read_time("Friday 6pm", NEW_YORK)
    assert (friday.weekday(), friday.hour) == (4, 18) and 0 <= (friday.date() - today).days < 7
    assert read_time(date(2012, 4, 3), NEW_YORK) == datetime(2012, 4, 3)
    assert read_time("03/04/2012", settings_of(time={"day_first": True})) == datetime(2012, 4, 3)
    assert read_time("03/04/2012", settings_of(time={"format": "%m/%d/%Y"})) == datetime(2012, 3, 4)
    assert read_time("13/04/2012", NEW_YORK) == datetime(2012, 4, 13)


@pytest.mark.parametrize(
    "when", ["", "03/04/2012", "18", "2012", "6pm CST", "2012-02-30", "25:00", 1e30, float("nan")]
)
def test_an_unclear_time_is_refused(when):
    with pytest.raises(SettingError, match="not clearly a time"):
        read_time(when, NEW_YORK)


def test_a_local_time_is_on_the_users_own_clock_where_events_have_offsets():
    def visit(text, sent=False):
        time = datetime.fromisoformat(text)
        local = microseconds(time.replace(tzinfo=UTC))
        return microseconds(time), 0, 0, 0, hour_of_week(local), sent

    times = "2012-04-01 12:00-04:00", "2012-04-03 09:00+09:00", "2012-04-03 18:00+09:00"
    events = np.array([*map(visit, times), visit(times[2], sent=True)], EVENT)
    assert events["hour"].tolist() == [6 * 24 + 12, 24 + 9, 24 + 18, 24 + 18]
    for typed, known, meant in [
        ("2012-04-01 20:00", [0], "2012-04-01 20:00-04:00"),
        ("2012-04-03 18:00", [0, 1, 3], times[2]),
        ("2012-04-03 09:00Z", [0, 1, 3], times[2]),
        ("2011-01-01", [], "2011-01-01 00:00-04:00"),
    ]:
        found, time = Moment.of(typed, settings_of({"utc_offset": "z"})).cut(events)
        assert (found.tolist(), time) == (events[known].tolist(), visit(meant)[0])
