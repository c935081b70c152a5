"""Makes stale the results that 0.1.0 computed wrongly, which it did on some datasets only.

Raising a stage's version would redo every stored result. Instead, the texts below join a
fingerprint only where the old result was wrong. So they must never be reworded.
"""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ...models import Recipe
from ...models.core import DamagedError
from ..store import IdMap, Result, Task
from .splits import SPLITS

UNKNOWN_POSITIONS = "an item without a position no longer takes away those of the others"
WARM_NEGATIVES = "cold items are no longer drawn as negatives"


def corrections(task: Task, recipe: Recipe) -> list[str]:
    """The corrections that change what `recipe` learns from the task's dataset."""
    found, splits = [], _splits(task)
    held_out = splits.facts["held_out"] if splits else task.dataset.settings.held_out
    if held_out == "cold-items" and recipe.draws_negatives():
        found.append(WARM_NEGATIVES)
    if recipe.uses_positions(task.dataset.settings.offers()) and lacks_some_positions(task):
        found.append(UNKNOWN_POSITIONS)
    return found


def lacks_some_positions(task: Task) -> bool:
    """Whether only some items have a position. False if there is no split yet to tell by."""
    with suppress(DamagedError):
        if splits := _splits(task):
            count = splits.facts.get("unplaced_items")
            return bool(_unplaced_items(splits.folder) if count is None else count)
    return False


def _splits(task: Task) -> Result | None:
    with suppress(DamagedError):
        return SPLITS.find(task)
    return None


@lru_cache(maxsize=256)
def _unplaced_items(folder: Path) -> int:
    """Count the items without a position in a split from 0.1.0, whose facts do not say."""
    return len(IdMap.read(Result.read(folder)).unplaced())
