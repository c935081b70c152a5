"""Local hours that follow the positions."""

from datetime import UTC, datetime

import polars as pl
import pytest
import tzfpy

from nextstop.assets import add_dataset
from nextstop.assets.serving.supplied import read_history
from nextstop.assets.settings.toml import read_toml
from nextstop.assets.sources.events import read_events
from nextstop.assets.stages.raw_events import RAW_EVENTS
from nextstop.assets.stages.splits import describe_items
from nextstop.assets.store.id_map import IdMap
from nextstop.assets.store.stage import Task
from nextstop.models import NextstopError

BY_POSITION = {"time.zone_by_position": True}
HEADER = "user,item,time,lat,lon"
WINTER, SUMMER = "2024-01-01T12:00:00Z", "2024-07-01T12:00:00Z"  # both on a Monday
NEW_YORK, DELHI, SYDNEY = "40.7,-74.0", "28.6,77.2", "-33.9,151.2"
# Each row, and its hour of the week.
WORLD = {
    f"a,ny,{WINTER},{NEW_YORK}": 7,
    f"a,ny,{SUMMER},{NEW_YORK}": 8,
    f"a,delhi,{WINTER},{DELHI}": 17,
    f"a,sydney,{WINTER},{SYDNEY}": 23,
    f"a,sydney,{SUMMER},{SYDNEY}": 22,
    f"b,ny,2024-01-01T02:00:00Z,{NEW_YORK}": 6 * 24 + 21,
    f"b,ny,{SUMMER},,": 8,
    f"b,delhi,{SUMMER},0.0,0.0": 17,
    f"c,delhi,{SUMMER},{DELHI}": 17,
    f"b,nowhere,{WINTER},,": 12,
}


@pytest.fixture
def write(tmp_path):
    def write(rows, header=HEADER, name="log.csv"):
        (tmp_path / name).write_text("\n".join([header, *rows]))
        return tmp_path / name

    return write


def events_of(workspace):
    dataset = workspace.dataset("log")
    return read_events(dataset.files, dataset.settings, dataset.places).events


def hours(events):
    return events["hour_of_week"].to_list()


def test_the_hour_follows_the_position_and_the_instant_stays(workspace, write):
    add_dataset(workspace, "log", write(WORLD))
    before = events_of(workspace)
    add_dataset(workspace, "log", write(WORLD), settings=BY_POSITION, replace=True)
    after = events_of(workspace)
    assert hours(after) == list(WORLD.values()) != hours(before)
    assert after.drop("hour_of_week").equals(before.drop("hour_of_week"))


def test_the_zone_reads_bare_times_and_serves_where_there_is_no_position(workspace, write):
    file = write([f"a,ny,2024-01-01 21:00,{NEW_YORK}", "a,nowhere,2024-01-01 21:00,,"])
    add_dataset(workspace, "log", file, settings=BY_POSITION | {"time.zone": "Asia/Tokyo"})
    noon = datetime(2024, 1, 1, 12, tzinfo=UTC)
    assert events_of(workspace).select("timestamp", "hour_of_week").rows() == [
        (noon, 7),
        (noon, 21),
    ]


def test_a_column_of_offsets_wins(workspace, write):
    file = write([f"a,ny,{WINTER},{NEW_YORK},+02:00"], f"{HEADER},utc_offset")
    add_dataset(workspace, "log", file, settings=BY_POSITION)
    assert hours(events_of(workspace)) == [14]


def test_positions_may_come_from_a_table_of_places(workspace, write):
    places = write([f"ny,{NEW_YORK}", f"delhi,{DELHI}"], "id,lat,lon", "places.csv")
    file = write([f"a,{item},{SUMMER}" for item in ("ny", "delhi", "absent")], "user,item,time")
    add_dataset(workspace, "log", [file, places], settings=BY_POSITION)
    assert hours(events_of(workspace)) == [8, 17, 12]


def test_a_history_gets_the_hours_of_the_stored_events(workspace, write):
    settings = add_dataset(workspace, "log", file := write(WORLD), settings=BY_POSITION).settings
    items = describe_items(events_of(workspace).lazy().with_columns(part=pl.lit("train")))
    model = IdMap(items, pl.DataFrame())
    bare = write([row.rsplit(",", 2)[0] for row in WORLD], "user,item,time", "bare.csv")
    for history in (file, bare, pl.read_csv(bare)):
        assert hours(read_history(history, settings, model)) == list(WORLD.values())
    moved = write([f"a,ny,{WINTER},{DELHI}", f"a,ny,{SUMMER},,"], name="moved.csv")
    assert hours(read_history(moved, settings, model)) == [17, 8]


def test_each_position_is_looked_up_once(workspace, write, monkeypatch):
    add_dataset(workspace, "log", write(WORLD), settings=BY_POSITION)
    asked = []
    monkeypatch.setattr(tzfpy, "get_tz", lambda *position: asked.append(position) or "")
    events_of(workspace)
    assert sorted(asked) == [(-74.0, 40.7), (77.2, 28.6), (151.2, -33.9)]


def test_polars_knows_every_zone_that_a_position_may_have():
    time = pl.Series([datetime(2024, 1, 1, tzinfo=UTC)])
    zones = tzfpy.timezonenames()
    assert [time.dt.convert_time_zone(zone).dtype.time_zone for zone in zones] == zones


def test_the_setting_needs_positions_and_a_preset_does_not(workspace, write):
    file = write([f"a,ny,{WINTER}"], "user,item,time")
    with pytest.raises(NextstopError, match=r"time\.zone_by_position needs columns"):
        add_dataset(workspace, "log", file, settings=BY_POSITION)
    assert add_dataset(workspace, "log", file, preset="gowalla").counts["events"] == 1


@pytest.mark.parametrize(
    ("rows", "settings", "warned"),
    [
        (WORLD, {}, True),
        (WORLD, {"time.zone": "America/New_York"}, True),
        (WORLD, BY_POSITION, False),
        (WORLD, {"time.zone_by_position": False}, False),
        ([f"a,x,{WINTER},{NEW_YORK}", f"a,y,{WINTER},0,0"], {}, False),
        ([f"a,x,{WINTER},-17,179.9", f"a,y,{WINTER},-17,-179.9"], {}, False),
        ([f"a,x,2024-01-01T07:00-05:00,{NEW_YORK}", f"a,y,{WINTER},{DELHI}"], {}, False),
        ([f"a,x,{WINTER},,"], {}, False),
    ],
)
def test_add_warns_of_one_clock_for_far_places(workspace, write, rows, settings, warned):
    added = add_dataset(workspace, "log", write(rows), settings=settings)
    assert any("time.zone_by_position" in warning for warning in added.warnings) == warned


def test_only_turning_it_on_makes_the_events_stale(workspace, write):
    def inputs(**time):
        add_dataset(workspace, "log", write(WORLD), settings={"time": time}, replace=True)
        return RAW_EVENTS.inputs(Task(workspace.dataset("log")))[1]

    assert "time" not in inputs()
    assert inputs() == inputs(zone_by_position=False) != inputs(zone_by_position=True)


@pytest.mark.parametrize("preset", ["gowalla", "brightkite"])
def test_the_worldwide_presets_set_it_unless_told_otherwise(workspace, write, preset):
    def time(**given):
        settings = {"time": given}
        added = add_dataset(
            workspace, "log", write(WORLD), preset=preset, settings=settings, replace=True
        )
        return read_toml(added.path)["time"]

    assert time() == {"zone": "UTC", "zone_by_position": True}
    assert time(zone_by_position=False)["zone_by_position"] is False
    assert time(zone="Asia/Tokyo") == {"zone": "Asia/Tokyo"}


# What `add log FILE --preset gowalla` wrote in 0.1.0.
RELEASED = """\
files = [
    "{file}",
]
bad_rows = "reject"
experiments = [
    "popular",
    "most-visited",
    "nearest-popular",
    "habit",
    "sasrec+uniform",
    "sasrec+dop",
]
repeats = true

[columns]
user = "user"
item = "item"
time = "time"
latitude = "lat"
longitude = "lon"

[split]
method = "per-user"
ratios = [
    8,
    1,
    1,
]

[time]
zone = "UTC"

[filter]
core = 5
count = "events"
min_length = 100
"""


def test_adding_again_leaves_the_file_of_an_earlier_release_as_it_is(workspace, write):
    file, path = write(WORLD), workspace.dataset_path("log")
    path.write_text(released := RELEASED.format(file=file))
    added = add_dataset(workspace, "log", file, preset="gowalla")
    assert path.read_text() == released and "time.zone_by_position" in added.warnings[0]
    with pytest.raises(NextstopError, match="--replace"):
        add_dataset(workspace, "log", file, preset="gowalla", settings=BY_POSITION)
    for replace in (True, False):
        add_dataset(workspace, "log", file, preset="gowalla", replace=replace)
        assert hours(events_of(workspace)) == list(WORLD.values())
