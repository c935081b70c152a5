"""Decides whether a training begins from the champion's weights, and matches them by id.

The champion is no input of a training's fingerprint. If it were, each promotion would make the
model stale that had just been promoted. The result records where it began instead.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from ...models import Fitted, Log, NextstopError, Part, Recipe
from ...models.data import Ints
from ...models.training import MODEL, WarmStart
from ..live import FORGOTTEN_ID
from ..sources import ITEM
from ..store import Champion, IdMap, Result, Task
from .learnt import LEARNT, is_learnt, split_keys
from .splits import SPLITS
from .tuning import recipe_of

# Validation events that the champion has trained on are not scored. Past this share of them, the
# metric could no longer be held against those of other experiments.
_MOST_UNSCORED = 0.05
# If fewer of the champion's training events are found, ids or times have probably been rewritten,
# and then nobody can tell which of today's held-out events it has trained on.
_LEAST_FOUND = 0.5


@dataclass(frozen=True)
class Inheritance:
    """What a training takes over from the champion.

    Attributes:
        champion: Its name.
        learnt: The keys of the events that it has trained on, other than today's training events.
        seen: How many of today's validation events are among those.
    """

    champion: str
    weights: WarmStart
    learnt: pl.DataFrame
    seen: int

    @property
    def note(self) -> str:
        began = f"It began from the weights of {self.champion}."
        seen = f" That had trained on {self.seen:,} of the validation events, which are not scored."
        return began + seen * bool(self.seen)


def inheritance(task: Task) -> Inheritance | str | None:
    """What the task's training begins from. Text says why the champion's weights cannot be used."""
    recipe, champion = recipe_of(task), task.dataset.champions.readable_history().present
    # A model that reads a teacher or content has no tables, and its inputs are fitted anew.
    has_tables = recipe.trains and not recipe.teacher and "content" not in recipe.needs()
    if not (task.dataset.settings.warm_start and has_tables and champion and task.experiment):
        return None
    if (champion.experiment, champion.seed) != (task.experiment.name, task.seed):
        return None
    try:
        return _inherit(champion, task, recipe)
    except NextstopError as error:
        return f"It was trained from the start, and not from {champion.name}. {error}"


def _inherit(champion: Champion, task: Task, recipe: Recipe) -> Inheritance | None:
    """Under `refit`, the weights that serve have seen every row, so the validated ones are used."""
    files, splits = champion.files(), SPLITS.require(task)
    if files.facts["splits"] == splits.fingerprint:  # there is nothing new to learn
        return None
    with (earlier := champion.validated()).verified():
        fitted = Fitted.load(earlier.folder / MODEL)
    if fitted.recipe.model != recipe.model:
        raise NextstopError("The model's settings have changed.")
    if earlier.table("users")["user_id"].str.starts_with(FORGOTTEN_ID).any():
        raise NextstopError("That has trained on a user who has been forgotten.")
    keys, learnt = split_keys(splits), files.table(LEARNT)
    known = is_learnt(keys, learnt)
    seen = _require_few_held_out(keys["part"], known, splits)
    if is_learnt(learnt, keys.filter(known)).sum() < _LEAST_FOUND * len(learnt):
        raise NextstopError("Most of the events that it was trained on are not in today's data.")
    others = learnt.filter(~is_learnt(learnt, keys.filter(part="train")))
    weights = WarmStart(fitted.model, *_numbers(IdMap.read(earlier), IdMap.read(splits)))
    return Inheritance(champion.name, weights, others, seen)


def _require_few_held_out(part: pl.Series, learnt: pl.Series, splits: Result) -> int:
    """Count the validation events that are `learnt`, and raise if they cannot just be left out."""
    valid, test = (int((learnt & (part == name)).sum()) for name in ("valid", "test"))
    most = _MOST_UNSCORED * splits.facts["valid"] * (splits.facts["held_out"] == "events")
    if test or valid > most:
        raise NextstopError(
            f"That has trained on {valid:,} of today's validation events and {test:,} test events."
        )
    return valid


def _numbers(then: IdMap, now: IdMap) -> list[Ints]:
    """The number that each of today's items, users and categories had `then`, or -1."""

    def tables(ids: IdMap) -> list[pl.DataFrame]:
        categories = ids.items.select(pl.col("category").fill_null("").unique().sort())
        return [ids.items.select(ITEM), ids.users.select("user_id"), categories]

    joined = (
        new.join(old.with_row_index(), new.columns, "left", nulls_equal=True, maintain_order="left")
        for old, new in zip(tables(then), tables(now), strict=True)
    )
    return [each["index"].cast(pl.Int64).fill_null(-1).to_numpy() for each in joined]


def unscored(log: Log, splits: Result, learnt: pl.DataFrame) -> Log:
    """The `log` of `splits`, with the held-out rows that are among `learnt` as mere history."""
    keys = split_keys(splits)
    hidden = (is_learnt(keys, learnt) & (keys["part"] != "train")).to_numpy()
    return replace(log, part=np.where(hidden, Part.HISTORY, log.part))
