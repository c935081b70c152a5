"""What the page shows besides a list: a dataset's outline, and one user's history."""

from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from ...assets.serving import NO_EVENTS, NO_TIME, Events, clock_shifts, has_own_clocks
from ...assets.settings import DatasetSettings
from ..origins import Loaded

MOST_PLACES = 30_000
MOST_USERS = 200
MOST_CATEGORIES = 1000
RECENT_EVENTS = 50

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def overview(loaded: Loaded) -> dict[str, Any]:
    """Of a large catalogue and of the users it has an even sample."""
    engine, histories = loaded.engine, loaded.follower.histories
    table, degrees = engine.items.table, engine.items.degrees
    places = np.zeros((0, 2)) if degrees is None else degrees[np.isfinite(degrees).all(1)]
    users = sorted(user for user in list(histories) if len(histories.get(user, NO_EVENTS)))
    categories = []
    if "category" in table:
        categories = table["category"].drop_nulls().unique().sort().head(MOST_CATEGORIES).to_list()
    return {
        "simulated": engine.settings.simulated,
        "has_times": bool(engine.settings.columns.time),
        "item_count": len(table),
        "user_count": len(users),
        "place_count": len(places),
        "users": users[:: _stride(len(users), MOST_USERS)],
        "places": places[:: _stride(len(places), MOST_PLACES)].round(5).tolist(),
        "categories": categories,
    }


def history_of(loaded: Loaded, user: str, at: str) -> dict[str, Any]:
    """The user's events that a request at `at` would read: the latest first, and where all were."""
    engine, whole = loaded.engine, loaded.follower.histories.get(user, NO_EVENTS)
    moment = engine.options(at=at or None).at
    events = moment.cut(whole)[0] if moment else whole
    latest, names = events[::-1][:RECENT_EVENTS], engine.known.id_map.behaviour_names()
    recent = [
        {
            "time": time,
            "is_live": bool(event["sent"]),
            "behaviours": [name for bit, name in enumerate(names) if event["behaviour"] >> bit & 1],
            "item": engine.items.row(int(event["item"])),
        }
        for event, time in zip(latest, _local_times(latest, engine.settings), strict=True)
    ]
    visited = np.zeros((0, 3))
    if (degrees := engine.items.degrees) is not None:
        items, visits = np.unique(events["item"], return_counts=True)
        visited = np.column_stack([degrees[items], visits])
    return {
        "event_count": len(events),
        "later_count": len(whole) - len(events),
        "recent": recent,
        "visited": visited[np.isfinite(visited).all(1)][:MOST_PLACES].tolist(),
    }


def _local_times(events: Events, settings: DatasetSettings) -> list[str | None]:
    """Each event's time on the clock by which `at` is read, so that it can be sent back as such."""
    if (events["time"] == NO_TIME).any():
        return [None] * len(events)
    shifts = clock_shifts(events) if has_own_clocks(settings) else 0
    zone = UTC if has_own_clocks(settings) else ZoneInfo(settings.time.zone)
    times = (_EPOCH + timedelta(microseconds=each) for each in (events["time"] + shifts).tolist())
    return [f"{time.astimezone(zone):%Y-%m-%dT%H:%M:%S}" for time in times]


def _stride(count: int, most: int) -> int:
    return max(-(-count // most), 1)
