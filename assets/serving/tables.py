"""Answers as tables in the user's own ids."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from ...models.data import Floats, Ints
from .engine import Answer
from .items import Items
from .options import Options


@dataclass(frozen=True)
class Served:
    """The result of `recommend` or `similar`: a table of ranked items, and any warnings.

    Attributes:
        lists: One row for each listed item. From `recommend`, its columns are `user_id`, `rank`
            (from 1), `item_id`, `score` and `fallback`, and then the item's own columns. `fallback`
            is true where the model could read nothing of the user, who gets popular items. `near`
            adds `distance_km`, and `explain` adds `reason`. From `similar`, there is no `user_id`
            and no `fallback`.
        warnings: What the caller should know, such as that the model is stale.
    """

    lists: pl.DataFrame
    warnings: list[str]


def as_lists(
    items: Items, users: list[str], answers: Sequence[Answer], options: Options, warnings: list[str]
) -> Served:
    sizes = np.array([len(answer.items) for answer in answers], np.int64)
    whose = np.repeat(np.arange(len(answers)), sizes)
    numbers = np.concatenate([whose[:0], *(answer.items for answer in answers)])
    ids, *own = items.table[numbers]
    columns = [
        pl.Series("user_id", users, pl.String).gather(whose),
        pl.Series("rank", np.arange(len(whose)) - (sizes.cumsum() - sizes)[whose] + 1),
        ids,
        pl.Series("score", np.concatenate([np.zeros(0), *(answer.scores for answer in answers)])),
        pl.Series("fallback", np.array([answer.fallback for answer in answers], bool)[whose]),
        *own,
    ]
    if options.near is not None:
        km = items.distances_km(options.near, numbers)
        columns.append(pl.Series("distance_km", km, nan_to_null=True))
    if options.explain:
        reasons = [reason for answer in answers for reason in answer.reasons or ()]
        columns.append(pl.Series("reason", reasons, pl.String))
    return Served(pl.DataFrame(columns), warnings + _about(users, answers, options))


def as_neighbours(items: Items, numbers: Ints, scores: Floats, warnings: list[str]) -> Served:
    ids, *own = items.table[numbers]
    ranks = pl.Series("rank", np.arange(len(numbers)) + 1)
    return Served(pl.DataFrame([ranks, ids, pl.Series("score", scores), *own]), warnings)


def _about(users: list[str], answers: Sequence[Answer], options: Options) -> list[str]:
    named, warnings = list(zip(users, answers, strict=True)), []
    if strangers := [user for user, answer in named if answer.fallback and not answer.is_lost]:
        warnings.append(
            f"{len(strangers):,} user(s), such as {strangers[0]!r}, have no event at a known item "
            f"that the model reads, and get the most popular ones{' nearby' * bool(options.near)}."
        )
    if lost := [user for user, answer in named if answer.is_lost]:
        warnings.append(
            f"{len(lost):,} user(s), such as {lost[0]!r}, have no last place to measure within_km "
            "from, and get no list. Give near."
        )
    return warnings
