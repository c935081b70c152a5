"""On each kind of data, an event is the same whether it is live, in a history, or read by a run."""

import polars as pl
import pytest
from served import EVENTS, LISTS, USER, client_of, ids
from town import Town

from nextstop.assets import load_recommender, promote
from nextstop.assets.live import seal
from nextstop.assets.serving import with_records

PLAIN = {"user": "user_id", "item": "place_id"}
TIMED = PLAIN | {"time": "utc_time"}
PLACED = TIMED | {name: name for name in ("latitude", "longitude", "category")}
KINDS = {
    "one zone": ({"time": {"zone": "Asia/Kolkata"}}, [{}, {"utc_offset": 60}]),
    "all in UTC": ({}, [{}, {"utc_offset": 60}]),
    "zones by position": ({"time": {"zone_by_position": True}}, [{}, {"utc_offset": 60}]),
    "offsets": ({"columns": PLACED | {"utc_offset": "offset"}}, [{}, {"utc_offset": 330}]),
    "no times": ({"columns": PLAIN, "row_order": True}, [{}]),
    "two domains": ({"domains": {"by": "category", "target": ["Café", "Bar"]}}, [{}]),
    "ratings": (
        {"columns": TIMED | {"rating": "stars"}, "filter": {"core": 0, "min_rating": 3}},
        [{"rating": 5}, {"rating": 1}, {"rating": 3}],
    ),
    "behaviours": (
        {
            "columns": TIMED | {"behaviour": "action"},
            "behaviours": {"target": ["like"], "ignore": ["skip"], "merge_minutes": 5},
        },
        [{"behaviour": "view"}, {"behaviour": ["Like"]}, {"behaviour": "skip"}],
    ),
}
QUICK = "offsets", "behaviours"


@pytest.mark.parametrize(
    "kind", [k if k in QUICK else pytest.param(k, marks=pytest.mark.slow) for k in KINDS]
)
def test_an_event_is_the_same_live_in_a_history_and_after_a_run(workspace, tmp_path, kind):
    (tables, extras), town, row = KINDS[kind], Town(workspace, tmp_path), pl.int_range(pl.len())
    action = (row % 3).replace_strict({0: "view", 1: "like", 2: "skip"})
    town.events.with_columns(offset=-120, stars=row % 5 + 1, action=action).write_csv(town.file)
    town.configure(**tables)
    town.build("popular")
    promote(workspace, "town", "popular")
    known = town.query("SELECT item_id FROM items ORDER BY 1")["item_id"].gather_every(7)
    visits = [
        {"item_id": item, "timestamp": 1_720_000_000 + 100 * n, **extras[n % len(extras)]}
        for n, item in enumerate(item for item in ["unknown", *known] for _ in range(2))
    ]
    with client_of(town) as client:
        loaded = client.service.loaded
        before = loaded.follower.histories[USER]
        appended, unknown = with_records(loaded.engine, before, visits)
        for some in (visits[:2], visits[2:3], visits[3:], visits[-1:]):
            sent = client.post(EVENTS, json={"events": [v | {"user_id": USER} for v in some]})
            assert sent.status_code == 200, sent.text
        live = loaded.follower.histories[USER]
        assert ids(client.get(LISTS, params={"user": USER}))
    seal(town.dataset)
    town.build()
    stored = load_recommender(workspace, "town").follower.histories[USER]
    assert len(live) >= len(before) + 4 and set(unknown) == {"unknown"} and not stored["sent"].any()
    fields = ["time", "item", "behaviour", "hour"]
    assert live[fields].tolist() == stored[fields].tolist()
    if kind != "all in UTC":  # as in a file of histories, the records' own offsets then count
        assert appended[fields].tolist() == live[fields].tolist()
