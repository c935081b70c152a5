"""The log of live events, in SQLite and in a real Postgres."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Barrier

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from services import ODD, free_port, running

from nextstop.assets import Workspace
from nextstop.assets.live import EventError, LiveEvent, LogError, open_log
from nextstop.assets.live.entries import Entries
from nextstop.assets.live.forgotten import user_digest
from nextstop.assets.live.log import Entry
from nextstop.models import NextstopError

NOON = 1_704_110_400  # 2024-01-01T12:00:00Z


def event(user="ann", item="jam", timestamp=NOON, **fields):
    return {"user_id": user, "item_id": item, "timestamp": timestamp, **fields}


def test_events_come_back_in_order_once_and_after_reopening(backend, shop, opened):
    shop()
    log = opened()
    assert log.since(0) == ([], log.since(0).forgotten, 0) and log.is_shared == (
        backend != "sqlite"
    )
    assert log.append([event(), event("bob"), event()]) == 2
    first = log.since(0)
    assert first.events == [LiveEvent(user, "jam", NOON * 10**6) for user in ("ann", "bob")]
    assert log.append([event("bob"), event("cy")]) == 1 and log.append([]) == 0
    second = opened().since(first.cursor)
    assert [each.user_id for each in second.events] == ["cy"] and not second.forgotten
    assert log.since(second.cursor) == ([], second.forgotten, second.cursor)


def test_ids_in_any_script_are_kept_as_they_were_sent(backend, shop, opened):
    shop()
    ids = [
        ODD,
        "a/b c",
        "مقهى",
        "👩‍👩‍👧",
        "'); DROP TABLE x; --",
        "nul\0byte",
        "007",
        "é",
        "e\u0301",
    ]
    assert opened().append([event(each, each, category=each) for each in ids]) == len(ids)
    found = opened().since(0).events
    assert [(e.user_id, e.item_id, e.category) for e in found] == [(each,) * 3 for each in ids]


def test_one_time_written_in_many_ways_is_one_event(shop, opened):
    shop(time__zone="Asia/Tokyo")
    times = [NOON, str(NOON), NOON * 1000, NOON * 10**9, float(NOON), "2024-01-01T12:00:00Z"]
    times += ["2024-01-01 07:00-05:00", "2024-01-01t21:00:00", datetime.fromtimestamp(NOON, UTC)]
    sent = [event(42, timestamp=time) for time in times]
    sent += [event(" 42 "), event("42", timestamp="2024-01-01T13:00", utc_offset="+01:00")]
    assert opened().append(sent) == 1


@pytest.mark.parametrize(
    ("sent", "field", "problem"),
    [
        ("ann", None, "should be an object"),
        ({"item_id": "jam", "timestamp": NOON}, "user_id", "is missing"),
        (event(timestamp=None), "timestamp", "is missing"),
        (event(item="  "), "item_id", "1 to 1,000 characters"),
        (event(item="x" * 1001), "item_id", "1 to 1,000 characters"),
        (event(1.5), "user_id", "text, or a whole number"),
        (event("\ud800"), "user_id", "text, or a whole number"),
        (event(timestamp="yesterday"), "timestamp", "should be a time"),
        (event(timestamp="03/04/2024"), "timestamp", "should be a time"),
        (event(timestamp="0001-01-01T00:00+05:00"), "timestamp", "from 1900"),
        (event(timestamp=float("nan")), "timestamp", "should be a time"),
        (event(timestamp=True), "timestamp", "should be a time"),
        (event(latitude=91, longitude=0), "latitude", "from -90 to 90"),
        (event(latitude=1), "longitude", "goes with latitude"),
        (event(utc_offset=-4), "utc_offset", "minutes east"),
        (event(lat=1), "lat", "is unknown"),
        (event(rating=5), "rating", "not a column"),
        (event(behaviour="dislike"), "behaviour", "not a column"),
        (event(domain="food"), "domain", "not a column"),
    ],
)
def test_a_bad_event_is_named_with_its_field_and_its_batch_is_not_stored(
    shop, opened, sent, field, problem
):
    shop()
    log = opened()
    with pytest.raises(EventError, match=problem) as caught:
        log.append([event(), sent])
    assert (caught.value.index, caught.value.field) == (1, field)
    assert str(caught.value).startswith(f"events[1].{field} " if field else "events[1] ")
    assert log.since(0).events == []


_JSON = st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters())
_TIMES = st.datetimes().map(str) | st.just(10**400)


@settings(max_examples=300)
@given(
    st.dictionaries(
        st.sampled_from(LiveEvent._fields), _JSON | _TIMES | st.lists(_JSON), max_size=2
    )
)
def test_any_json_is_refused_or_survives_being_stored(changes):
    try:
        parsed = LiveEvent.parse(event() | changes, "America/New_York")
    except EventError as error:
        assert error.field in {*changes, "latitude", "longitude"}
    else:
        assert LiveEvent.from_json(parsed.to_json().encode().decode()) == parsed


def test_a_reader_misses_nothing_while_servers_start_and_write_together(backend, shop, opened):
    shop()
    writers, each, start = 4, 30, Barrier(4)

    def write(number):
        start.wait()
        log = opened()  # its own connections, as another server has
        batches = ([event(f"u{number}", f"i{n}"), event("all", f"i{n}")] for n in range(each))
        return sum(map(log.append, batches))

    with ThreadPoolExecutor(writers) as pool:
        counts = [pool.submit(write, number) for number in range(writers)]
        reader, cursor, seen, done = opened(), 0, [], False
        while not done:
            done = all(count.done() for count in counts)
            events, _, cursor = reader.since(cursor)
            seen += events
    assert len(seen) == len(set(seen)) == sum(c.result() for c in counts) == (writers + 1) * each


def test_a_server_that_hangs_in_a_write_does_not_hold_up_the_others(
    shop, opened, monkeypatch, new_database
):
    shop()
    monkeypatch.setenv("NEXTSTOP_POSTGRES", new_database)
    hanging, other, known = opened(), opened(), Entries._known

    def hang(*arguments):  # it has taken its numbers, and stands still until the other has written
        monkeypatch.setattr("nextstop.assets.live.entries._HANG_MILLISECONDS", 60_000)
        assert other.append([event("bob")]) == 1
        return known(hanging.entries, *arguments)

    monkeypatch.setattr("nextstop.assets.live.entries._HANG_MILLISECONDS", 100)
    monkeypatch.setattr(hanging.entries, "_known", hang)
    with pytest.raises(LogError):
        hanging.append([event()])
    assert [each.user_id for each in hanging.since(0).events] == ["bob"]


_WRITER = """
import sys
from itertools import count
from pathlib import Path
from nextstop.assets.live import open_log
log = open_log(Path(sys.argv[1]), "shop")
for number in count():
    log.append([{"user_id": u, "item_id": number, "timestamp": 1704110400} for u in sys.argv[2:]])
    print(number, flush=True)
"""


@pytest.mark.slow
def test_what_was_acknowledged_outlives_a_kill(backend, shop, opened, workspace):
    shop()
    for life in range(3):
        users = [f"a{life}", f"b{life}"]
        command = [sys.executable, "-P", "-c", _WRITER, workspace.root, *users]
        with running(command, stdout=subprocess.PIPE, text=True) as writer:
            told = [writer.stdout.readline() for _ in range(50)]
            writer.send_signal(signal.SIGKILL)
            told += writer.stdout.readlines()
        events = opened().since(0).events
        first, second = ([int(e.item_id) for e in events if e.user_id == u] for u in users)
        assert first == second == list(range(len(first))) and len(first) >= len(told)


def test_a_mark_deletes_a_users_events_and_keeps_later_ones_out(backend, shop, opened):
    shop()
    log = opened()
    log.append([event(), event("bob")])
    before = log.since(0).cursor
    log.entries.add([Entry.mark(user_digest("ann"))])
    assert log.append([event(item="rye"), event("bob", "rye")]) == 1
    changes = log.since(before)
    assert "ann" in changes.forgotten and "bob" not in changes.forgotten
    assert {each.user_id for each in log.since(0).events} == {"bob"}


def test_datasets_share_a_database_but_not_their_events(backend, shop, town, opened):
    shop()
    assert opened().append([event()]) == opened("town").append([event()]) == 1
    assert len(opened().since(0).events) == 1 and opened().id != opened("town").id


def test_postgres_takes_over_what_sqlite_holds(shop, opened, monkeypatch, new_database):
    shop()
    (local := opened()).append([event(), event("bob")])
    local.entries.add([Entry.mark(user_digest("bob"))])
    monkeypatch.setenv("NEXTSTOP_POSTGRES", new_database)
    assert opened().append([event("bob", "rye"), event("cy")]) == 1
    local.append([event("di")])  # a server that has not been restarted yet
    assert [each.user_id for each in opened().since(0).events] == ["ann", "cy", "di"]


@pytest.mark.parametrize(
    "address", ["u:secret@127.0.0.1:{}/db", "u:x@secret@127.0.0.1:{}/db", "u:secret"]
)
def test_an_address_that_fails_is_named_without_its_password(shop, opened, monkeypatch, address):
    shop()
    monkeypatch.setenv("NEXTSTOP_POSTGRES", "postgresql://" + address.format(free_port()))
    with pytest.raises(NextstopError, match="NEXTSTOP_POSTGRES") as caught:
        opened()
    assert "secret" not in str(caught.value)


def test_a_damaged_file_is_named(shop, opened, workspace):
    shop()
    opened().close()
    (workspace.root / "live/shop/events.db").write_bytes(b"rubbish" * 1000)
    with pytest.raises(LogError, match=r"events\.db cannot be used: file is not a database"):
        opened()


def test_an_exported_model_has_a_log_without_its_dataset_in_any_folder(town, tmp_path):
    log = open_log(Workspace.open(tmp_path / ODD).root, "model", town.dataset.settings)
    assert log.append([event()]) == 1 and (tmp_path / ODD / "live/model/events.db").exists()
    log.close()
