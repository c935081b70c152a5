"""The report's section on a cold split: each slice by itself, and users with a few events."""

from collections.abc import Mapping

from ...models.evaluation import FIRST_SLICES
from ..stages import SPLITS
from ..store import Facts, IdMap, Task
from . import charts
from .comparison import Comparison


def cold_section(task: Task, by_slice: Mapping[str, Comparison]) -> Facts | None:
    if not by_slice or not (entries := by_slice["cold"].entries):
        return None
    items = IdMap.read(SPLITS.require(task)).items
    warm, cold = len(items), 0
    if "part" in items:
        warm, cold = (len(items.filter(part=part)) for part in ("train", "test"))
    curves = {
        name: [entry.mean("recall", 100, slice=each) or 0 for each in FIRST_SLICES]
        for name, entry in entries.items()
        if entry.events(FIRST_SLICES[0])
    }
    return {
        "of_items": "part" in items,
        "candidates": {"warm": warm, "cold": cold or warm, "mixed": warm + cold},
        "slices": by_slice,
        "boards": {
            name: {row["experiment"]: row for row in each.leaderboard().to_dicts()}
            for name, each in by_slice.items()
        },
        "first_chart": charts.first_events(curves) if curves else None,
    }
