"""The demos: seeded simulations, and the datasets that read them."""

from collections.abc import Callable

import polars as pl

from ....models.core import replacing
from ...store import Workspace
from ..adding import write_dataset
from .city import simulate_city
from .feed import simulate_feed
from .library import simulate_library

_PLACES = {role: role for role in ("latitude", "longitude", "category")}
_CITY = {"user": "user_id", "item": "place_id", "time": "utc_time", **_PLACES}
_FEED = {"user": "user_id", "item": "video_id", "time": "utc_time", "behaviour": "action"}
_LIBRARY = {"user": "user_id", "item": "article_id"}
_BASELINES = ["popular", "most-visited"]
_SAMPLERS = ["sasrec+uniform", "sasrec+dop", "sasrec+dop-revisits"]
_TIMED = ["most-visited-now", "habit-now"]

DEMO = "demo"
# Each demo's simulation and settings. A simulation gives its events, and perhaps content too.
DEMOS: dict[str, tuple[Callable[[], pl.DataFrame | dict[str, pl.DataFrame]], dict[str, object]]] = {
    DEMO: (
        simulate_city,
        {
            "columns": _CITY,
            "experiments": [*_BASELINES, "nearest-popular", "habit", *_SAMPLERS, *_TIMED],
        },
    ),
    "demo-food": (
        simulate_city,
        {
            "columns": _CITY,
            "experiments": [*_BASELINES, "sasrec+uniform", "sasrec+dns", "sasrec+exhans"],
            "domains": {"by": "category", "target": ["Café", "Restaurant", "Bar"]},
        },
    ),
    "demo-feed": (
        simulate_feed,
        {
            "columns": _FEED,
            "experiments": ["popular", "item-knn", "sasrec+full", "sasrec-sets", "eidp"],
            "behaviours": {"target": ["like", "share"], "merge_minutes": 10},
        },
    ),
    "demo-library": (
        simulate_library,
        {"columns": _LIBRARY, "filter": {"core": 0}, "split": {"method": "cold-items"}},
    ),
    "demo-graph": (
        lambda: simulate_library()["events"],
        {
            "columns": _LIBRARY,
            "experiments": ["popular", "item-knn", "ease", "bpr-mf", "lightgcn", "cgi"],
            "filter": {"core": 2},
        },
    ),
}


def add_demo(workspace: Workspace, name: str = DEMO) -> None:
    """Write one of the `DEMOS`, and the simulated files that it reads."""
    simulate, settings = DEMOS[name]
    tables = simulate()
    files = {}
    for role, table in (tables if isinstance(tables, dict) else {"events": tables}).items():
        suffix = "" if role == "events" else f"-{role}"
        files[role] = f"simulated/{name}{suffix}.csv"
        with replacing(workspace.root / files[role]) as draft:
            table.write_csv(draft, datetime_format="%Y-%m-%dT%H:%M:%SZ")
    common = {"files": [files.pop("events")], "simulated": True}
    write_dataset(workspace, name, common | settings | ({"content": files} if files else {}))


def dataset_names(workspace: Workspace, asked: list[str]) -> list[str]:
    """The datasets `asked` for, or else all. A demo is added if asked for, or if there are none."""
    present = workspace.names("datasets")
    for name in asked or present or [DEMO]:
        if name in DEMOS and name not in present:
            add_demo(workspace, name)
    return list(dict.fromkeys(asked)) or workspace.names("datasets")
