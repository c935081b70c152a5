"""A live event becomes the row that it would have been in the dataset's file."""

from datetime import datetime

import pytest
from polars.testing import assert_frame_equal

from nextstop.assets.live import EventError, LiveRows
from nextstop.assets.live.rows import AFTER_THE_FILES

T1, T2, T3 = (f"2024-07-0{day}T10:30:00Z" for day in (1, 2, 3))  # from a Monday
TIMED = "user_id,item_id,timestamp"
AT_TOKYO = {"latitude": 35.68, "longitude": 139.69}

# The file, its settings, a further row, and that row as a live event of ann at `new`, at T3.
KINDS = {
    "plain": (f"{TIMED}\nann,tea,{T1}\n", {}, f"ann,new,{T3}", {}),
    "zone": (f"{TIMED}\nann,tea,{T1}\n", {"time__zone": "Asia/Kolkata"}, f"ann,new,{T3}", {}),
    "offsets": (
        f"{TIMED},utc_offset\nann,tea,{T1},-240\n",
        {},
        f"ann,new,{T3},345",
        {"utc_offset": "+05:45"},
    ),
    "offsets in the times": (
        f"{TIMED}\nann,tea,2024-07-01T10:00:00-04:00\n",
        {},
        "ann,new,2024-07-03T10:00:00+02:00",
        {"timestamp": "2024-07-03T10:00:00+02:00"},
    ),
    "zone by position": (
        f"{TIMED},latitude,longitude,category\nann,tea,{T1},40.7,-74,Café\n",
        {"time__zone_by_position": True},
        f"ann,new,{T3},35.68,139.69,Bar",
        AT_TOKYO | {"category": "Bar"},
    ),
    "ratings": (
        f"{TIMED},rating\nann,tea,{T1},4\n",
        {"filter__min_rating": 3},
        f"ann,new,{T3},2.5",
        {"rating": 2.5},
    ),
    "order": ("user_id,item_id,position\nann,tea,1\n", {}, "ann,new,2", {"order": 2}),
    "no order": ("user_id,item_id\nann,tea\n", {}, "ann,new", {}),
    "behaviour names": (
        f"{TIMED},behaviour\nann,tea,{T1},click\nann,tea,{T2},buy\n",
        {"behaviours__target": "buy"},
        f"ann,new,{T3},Click",
        {"behaviour": "Click"},
    ),
    "behaviour flags": (
        f"{TIMED},click,like,skip\nann,tea,{T1},1,1,0\n",
        {"columns__behaviours": ["click", "like", "skip"], "behaviours__ignore": "skip"},
        f"ann,new,{T3},1,1,1",
        {"behaviour": ["skip", "like", "click"]},
    ),
    "domain column": (
        f"{TIMED},domain\nann,tea,{T1},Food\nann,pan,{T2},Kitchen\n",
        {"domains__target": "food"},
        f"ann,new,{T3},Kitchen",
        {"domain": "KITCHEN"},
    ),
    "domain by category": (
        f"{TIMED},category\nann,tea,{T1},Café\nann,pan,{T2},Shop\n",
        {"domains__target": "caf*", "domains__by": "category"},
        f"ann,new,{T3},Cafeteria",
        {"category": "Cafeteria"},
    ),
}


def event(user="ann", item="new", timestamp=T3, **fields):
    return {"user_id": user, "item_id": item, "timestamp": timestamp, **fields}


@pytest.fixture
def rows_of(workspace, opened):
    def rows(raw, *sent):
        (log := opened()).append(sent)
        maker = LiveRows(workspace.dataset("shop").settings, raw.scan("events"))
        return maker.of(log.since(0).events)

    return rows


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_is_what_the_file_would_give_and_counts_once_if_it_does(shop, rows_of, kind):
    text, settings, line, fields = KINDS[kind]
    live = rows_of(shop(text, **settings), event(**fields))
    longer = shop(f"{text}{line}\n", **settings)
    assert_frame_equal(live, longer.table("events").tail(1))
    assert_frame_equal(rows_of(longer), live.clear())


@pytest.mark.parametrize(
    ("kind", "fields", "problem"),
    [
        ("ratings", {}, r"\.rating is missing"),
        ("behaviour names", {}, r"\.behaviour should be one or more of buy, click"),
        ("behaviour names", {"behaviour": "by"}, r"\.behaviour should be one or more of"),
        ("behaviour flags", {"behaviour": ["like", "x"]}, "of click, like, skip"),
        ("domain column", {}, r"\.domain should be one of food, or any other name"),
        ("domain by category", {"domain": "target"}, r"\.domain is not a column"),
        ("order", {"timestamp": None}, r"\.timestamp is missing"),
    ],
)
def test_an_event_must_say_what_each_row_of_its_dataset_says(shop, opened, kind, fields, problem):
    shop(KINDS[kind][0], **KINDS[kind][1])
    with pytest.raises(EventError, match=problem):
        opened().append([event(**fields)])


def test_a_split_that_the_files_give_takes_no_events(shop, opened):
    shop(f"{TIMED},split\nann,tea,{T1},train\nann,jam,{T2},test\n", split__method="column")
    with pytest.raises(EventError, match=r"events\[0\] belongs to no part.*split\.method"):
        opened().append([event()])


def test_domains_by_file_are_called_target_and_source(shop, rows_of, opened):
    files = {f"{name}.csv": f"{TIMED}\nann,x,{T1}\n" for name in ("food", "kitchen")}
    raw = shop(files, domains__target="food", domains__by="file")
    sent = [
        event(item="x", domain=side, timestamp=t) for t in (T1, T3) for side in ("Target", "source")
    ]
    assert rows_of(raw, *sent).select("domain", "is_target").rows() == [
        ("target", True),
        ("source", False),
    ]
    with pytest.raises(EventError, match="domain should be one of target, source"):
        opened().append([event(domain="food")])


def test_a_known_item_stays_in_the_domain_of_its_category(shop, rows_of):
    raw = shop(KINDS["domain by category"][0], **KINDS["domain by category"][1])
    rows = rows_of(raw, event(item="tea"), event(item="pan", category="Café"))
    assert rows["domain"].to_list() == ["target", "source"]


def test_without_an_offset_the_hour_is_that_of_the_place_or_else_of_the_user(shop, rows_of):
    lines = [f"ann,bar,{T1},-240,40.7,-74", f"bob,web,{T1},0,,", f"bob,web,{T2},120,,"]
    lines += [f"cy,bar,{T1},-240,40.7,-74"]
    raw = shop("\n".join([f"{TIMED},utc_offset,latitude,longitude", *lines]))
    winter = "2024-12-04T10:30:00Z"  # a Wednesday, like T3
    sent = [event(item="bar", timestamp=winter), event(**AT_TOKYO), event("bob"), event("di")]
    assert (rows_of(raw, *sent)["hour_of_week"] - 48).to_list() == [5, 19, 12, 6]


def test_a_dataset_on_one_clock_keeps_it_whatever_offset_is_sent(shop, rows_of):
    rows = rows_of(shop(), event(timestamp="2024-07-03T19:30:00+09:00", **AT_TOKYO))
    assert rows.select("hour_of_week", "latitude").rows() == [(48 + 10, None)]


@pytest.mark.parametrize("settings", [{"row_order": True}, {"columns__order": "position"}])
def test_without_times_events_follow_the_files_in_the_order_of_their_timestamps(
    shop, rows_of, settings
):
    raw = shop("user_id,item_id,position\nann,tea,7\n", **settings)
    rows = rows_of(raw, event(item="tea"), event(item="tea", timestamp=T2))
    late = [AFTER_THE_FILES + 1000 * datetime.fromisoformat(t).timestamp() for t in (T3, T2)]
    assert rows.select("timestamp", "order").rows() == [(None, order) for order in late]


def test_a_file_that_has_dropped_the_parts_of_a_second_still_holds_the_event(shop, rows_of):
    raw = shop(f"{TIMED}\nann,new,{T3}\n")
    times = ("2024-07-03T10:30:00.750Z", "2024-07-03T10:30:01Z")
    rows = rows_of(raw, *(event(timestamp=time) for time in times))
    assert rows["timestamp"].dt.second().to_list() == [1]
