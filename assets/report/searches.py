"""The report's section on tuning: each search's trials, and which settings mattered."""

import json

from ..store import Facts
from . import charts
from .entries import Entry


def search_section(entries: list[Entry], measure: str) -> Facts | None:
    searches = {entry.name: entry.search for entry in entries if entry.search}
    if not searches:
        return None
    tables, rows = {name: each.table("trials") for name, each in searches.items()}, []
    for name, search in searches.items():
        trials, facts = tables[name], search.facts
        usual, best = (json.loads(trials["settings"][n]) for n in (0, facts["best_trial"]))
        shares = facts["importances"]
        settings = [
            {"name": key, "default": usual[key], "best": best[key], "share": shares.get(key)}
            for key in sorted(usual, key=lambda key: -shares.get(key, 0))
        ]
        states = dict(trials["state"].value_counts().rows())
        seconds = trials["seconds"].sum()
        rows.append(
            facts | {"name": name, "settings": settings, "states": states, "seconds": seconds}
        )
    return {"rows": rows, "chart": charts.searches(tables, measure)}
