"""The split `sessions`, and the filter of quick repeats."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import real_file

from nextstop.assets import add_dataset
from nextstop.assets.settings import DatasetSettings, validate
from nextstop.assets.stages import DATA_STAGES, SPLITS, apply_filters, in_order
from nextstop.assets.stages.cutting import assign_parts
from nextstop.assets.stages.leakage import ScoredTargets
from nextstop.assets.store import Check, Task
from nextstop.models import SettingError

START = datetime(2024, 1, 1, tzinfo=UTC)
COLUMNS = {"user": "u", "item": "i", "time": "t"}


def split(rows, ratios=(8, 1, 1), repeat_minutes=None, **options):
    """Take (user, item, hour) through the filter and the split."""
    table = [(str(user), str(item), START + timedelta(hours=hour)) for user, item, hour in rows]
    events = pl.DataFrame(table, ["user_id", "item_id", "timestamp"], orient="row").with_columns(
        order=pl.lit(None, pl.Float64), domain=pl.lit(None, pl.String), is_target=True
    )
    tables = {
        "filter": {"core": 0, "repeat_minutes": repeat_minutes},
        "split": {"method": "sessions", "ratios": list(ratios), **options},
    }
    dataset = validate(DatasetSettings, {"files": ["a"], "columns": COLUMNS, **tables})
    kept, _, cuts = apply_filters(events.lazy(), dataset, scratch=None)
    return assign_parts(in_order(kept.whole.collect()), dataset.split, cuts)


def as_rows(events):
    hour = (pl.col("timestamp") - START).dt.total_seconds() / 3600
    return events.select("user_id", "item_id", hour, "part").rows()


# 20 events are in sessions of three or more, so 2:1:1 cuts at the 11th and the 16th: 200 and 300.
BY_HAND = [
    *[("a", "x", 0, "train"), ("a", "y", 24, "train"), ("a", "z", 48, "train")],  # 24 h is no gap
    *[("a", "y", 100, None), ("a", "z", 101, None)],  # too short
    *[("a", "y", 198, None), ("a", "z", 199, None)],  # too short, once the cut has ended it
    *[("a", "x", 200, "history"), ("a", "y", 201, "history"), ("a", "z", 202, "valid")],
    *[("a", "z", 300, "history"), ("a", "y", 301, "history"), ("a", "x", 302, "history")],
    *[("b", item, 10 + hour, "train") for hour, item in enumerate("yzyzy")],
    *[("b", "y", 298, None), ("b", "z", 299, None), ("b", "y", 303, None), ("b", "z", 304, None)],
]


def test_by_hand():
    """`x` only ever begins a session in training, so the session that ends there is not scored."""
    found = as_rows(split([row[:3] for row in reversed(BY_HAND)], ratios=(2, 1, 1)))
    assert found == [row for row in BY_HAND if row[3]]


def plain(rows, gap, least, repeat_hours):
    def sessions(rows, cuts=()):
        found = []
        for last, row in zip([("", "", 0), *rows], rows, strict=False):
            is_cut = any(last[2] < cut <= row[2] for cut in cuts)
            if row[0] != last[0] or row[2] - last[2] > gap or is_cut:
                found.append([])
            found[-1].append(row)
        return [session for session in found if len(session) >= least]

    rows = sorted(rows, key=lambda row: (row[0], row[2]))
    pairs = zip([("", "", 0), *rows], rows, strict=False)
    rows = [b for a, b in pairs if not (a[:2] == b[:2] and b[2] - a[2] < repeat_hours)]
    rows = [row for session in sessions(rows) for row in session]
    hours = sorted(row[2] for row in rows)
    cuts = [hours[len(hours) * tenths // 10] for tenths in (6, 8)] if hours else []
    found = sessions(rows, cuts)
    predicted = [row for session in found if session[0][2] < cuts[0] for row in session[1:]]
    parts = []
    for session in found:
        for number, (user, item, hour) in enumerate(session, 1):
            part = "train" if hour < cuts[0] else "valid" if hour < cuts[1] else "test"
            known = any(r[0] == user for r in predicted) and any(r[1] == item for r in predicted)
            scored = part == "train" or (known and number == len(session))
            parts.append((user, item, hour, part if scored else "history"))
    return parts


@settings(max_examples=40)
@given(
    rows=st.lists(
        st.tuples(st.sampled_from("abc"), st.sampled_from("vwxyz"), st.integers(0, 60)),
        min_size=25,
        max_size=70,
        unique=True,
    ),
    gap=st.integers(1, 6),
    least=st.integers(1, 3),
    repeat_hours=st.integers(0, 3),
)
def test_it_equals_a_plain_version(rows, gap, least, repeat_hours):
    options = {"gap_hours": gap, "min_session": least, "repeat_minutes": 60 * repeat_hours}
    if expected := plain(rows, gap, least, repeat_hours):
        assert as_rows(split(rows, (6, 2, 2), **options)) == expected
    else:
        with pytest.raises(SettingError, match="no event is left"):
            split(rows, (6, 2, 2), **options)


@pytest.mark.parametrize(("hour", "part"), [(201, "valid"), (202, "history"), (302, "test")])
def test_its_check_fails_if_other_events_are_scored(hour, part):
    class Stored:
        def path(self, _):
            return "splits"

    events, check = split([row[:3] for row in BY_HAND], (2, 1, 1)), Check("", "", ScoredTargets)
    moved = pl.when(timestamp=START + timedelta(hours=hour)).then(pl.lit(part)).otherwise("part")
    assert check.fault(Stored(), lambda _: events) is None
    assert check.fault(Stored(), lambda _: events.with_columns(part=moved))


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ({"split": {"gap_hours": 12}}, 'are for the method "sessions"'),
        ({"split": {"method": "sessions", "min_session": 0}}, "min_session must be between 1"),
        ({"split": {"method": "sessions"}, "row_order": True}, "sessions needs columns.time"),
        ({"filter": {"repeat_minutes": 5}, "row_order": True}, "repeat_minutes needs columns.time"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(tables, words):
    with pytest.raises(SettingError, match=words):
        validate(DatasetSettings, {"files": ["a"], "columns": {"user": "u", "item": "i"}, **tables})


def test_only_the_ends_of_sessions_are_ranked_and_a_new_gap_splits_again(town, without_charts):
    town.configure(split={"method": "sessions", "gap_hours": 8})
    town.build("most-visited")
    parts = dict(town.query("SELECT part, count(*) FROM splits GROUP BY part").rows())
    assert len(town.query("FROM ranks")) == parts["test"] < parts["history"]
    assert "only the last event of each held-out session" in town.report()[1]
    town.configure(split={"method": "sessions"})
    assert town.stale()[0] == "filtered_sequences"


def test_the_preset_rebuilds_the_published_split_of_new_york(workspace):
    def parts(file, preset):
        add_dataset(workspace, preset, real_file(file), preset=preset)
        task = Task(workspace.dataset(preset))
        for stage in DATA_STAGES[:3]:
            stage.materialize(task)
        minute = pl.col("timestamp").dt.truncate("1m")  # some times of the copy lack their seconds
        return SPLITS.require(task).table("splits").select("user_id", "item_id", minute, "part")

    ours = parts("foursquare-nyc", "foursquare-nyc-sessions")
    theirs = parts("nyc-sthgcn", "nyc-sthgcn")
    assert len(ours) == pytest.approx(103_941, rel=0.003)  # these three are from STHGCN's README
    assert len(ours.filter(part="valid")) == pytest.approx(1400, rel=0.011)
    assert len(ours.filter(part="test")) == pytest.approx(1347, rel=0.003)
    assert (len(theirs.filter(part="valid")), len(theirs.filter(part="test"))) == (1421, 1362)
    held_out = theirs.filter(pl.col("part") != "train").drop("part")
    missing = held_out.join(ours.filter(pl.col("part") != "train"), held_out.columns, "anti")
    assert len(missing) <= 10
    assert len(ours.filter(part="test").join(theirs, ours.columns, "anti")) <= 10
