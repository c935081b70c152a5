"""Parses each event's set of behaviours, and merges the rows of one visit into one event."""

from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches

import polars as pl

from ...models import SettingError
from ...models.core import unknown
from ...models.data import MAX_BEHAVIOURS
from ..settings import FLAG, Behaviours, Columns, DatasetSettings
from .domains import ITEM

_WORDS = dict.fromkeys(("true", "t", "yes", "y", "x"), "1")
_WORDS |= dict.fromkeys(("false", "f", "no", "n"), "0")
_ALIKE = 0.75
_SET = pl.col("behaviours")
HAS_SOME_BEHAVIOUR = _SET.list.len() > 0


def parse_behaviours(settings: DatasetSettings) -> list[pl.Expr]:
    """Expressions that parse the text of the behaviour columns. A bad value becomes null."""
    kinds = settings.behaviour_kinds
    if kinds is None:
        return []
    if settings.columns.behaviour:
        name, known = pl.col("behaviour").str.to_lowercase(), [*kinds.named(), *kinds.ignore]
        return [pl.when(name.is_in(known)).then(name) if kinds.is_complete else name]
    return [_flag(pl.col(role)).alias(role) for role in settings.columns.flags()]


def _flag(text: pl.Expr) -> pl.Expr:
    digits = text.fill_null("0").str.to_lowercase().replace(_WORDS).str.replace(",", ".")
    number = digits.cast(pl.Float64, strict=False)
    return pl.when(number.is_in([0.0, 1.0])).then(number == 1)


def behaviour_set(kinds: Behaviours, columns: Columns) -> pl.Expr:
    """Each row's behaviours as a sorted list of names, from the output of `parse_behaviours`."""
    ignored = kinds.ignore
    if columns.behaviour:
        shown = [pl.when(~pl.col("behaviour").is_in(ignored)).then("behaviour")]
    else:
        names = {role: role.removeprefix(FLAG) for role in sorted(columns.flags())}
        shown = [pl.when(role).then(pl.lit(n)) for role, n in names.items() if n not in ignored]
    return pl.concat_list(shown).list.drop_nulls()


def distinct_sets(events: pl.LazyFrame) -> pl.DataFrame:
    """Each set of `behaviours` that occurs, with its number of `events`."""
    return events.group_by("behaviours").agg(events=pl.len().cast(pl.Int64)).collect()


def vocabulary(events: pl.DataFrame, kinds: Behaviours) -> pl.DataFrame:
    """Each behaviour's `name` and `is_target`, weakest first. Those not in `kinds` are sorted."""
    rest = sorted(set(_names_in(events)) - set(kinds.named()))
    auxiliary, target = (rest if side is None else side for side in (kinds.auxiliary, kinds.target))
    sides = [False] * len(auxiliary) + [True] * len(target)
    return pl.DataFrame({"name": [*auxiliary, *target], "is_target": sides})


def mark_targets(events: pl.DataFrame, kinds: Behaviours) -> pl.DataFrame:
    """Add the column `has_target`, which says whether an event has a target behaviour."""
    names = vocabulary(events, kinds)
    if len(names) > MAX_BEHAVIOURS:
        raise SettingError(
            f"there are {len(names):,} behaviours, such as {names['name'][0][:60]!r}, past the "
            f"limit of {MAX_BEHAVIOURS}. Check columns.behaviour, or set behaviours.ignore."
        )
    targets = names.filter("is_target")["name"].to_list()
    return events.with_columns(
        has_target=pl.any_horizontal(False, *(_SET.list.contains(name) for name in targets))
    )


def require_targets(events: pl.DataFrame, kinds: Behaviours, columns: Columns) -> None:
    """Refuse a name that no row has, since it may be misspelt, or a log with nothing to predict."""
    if columns.behaviour:
        refuse_misspelt(replace(kinds, ignore=()), _names_in(events))
    if not events["has_target"].any():
        raise SettingError("no row has a target behaviour. Check the table `behaviours`.")


def refuse_misspelt(kinds: Behaviours, found: Collection[str]) -> None:
    """Refuse a name that no row has. One to `ignore` may be absent if no other is much like it."""
    unnamed = set(found) - {*kinds.named(), *kinds.ignore}
    for name in kinds.ignore:
        alike = (each for each in unnamed if abs(len(each) - len(name)) <= 1)
        if name not in found and (near := get_close_matches(name, alike, 1, _ALIKE)):
            raise SettingError(f"behaviours.ignore: no row has {name!r}. Did you mean {near[0]!r}?")
    for name in kinds.named():
        if name not in found:
            raise SettingError(f"behaviours: {unknown('behaviour', name, found)}")


def count_behaviours(events: pl.LazyFrame, kinds: Behaviours) -> pl.DataFrame:
    """The `vocabulary`, with the number of `events` that have each behaviour."""
    names = vocabulary(sets := distinct_sets(events), kinds)
    sizes = [sets.filter(_SET.list.contains(name))["events"].sum() for name in names["name"]]
    return names.with_columns(events=pl.Series(sizes))


def merge_sets(events: pl.DataFrame, kinds: Behaviours, columns: Columns) -> pl.DataFrame:
    """Merge each run of a user's rows at one item into one event, with all their behaviours.

    `events` must be in order, with a `position`. A merged event stands where its last row stood,
    so that no model's input holds an action from the future.
    """
    keys = ["user_id", *ITEM, *(["split"] if "split" in events else [])]
    if columns.time:
        near = pl.col("timestamp").diff().dt.total_microseconds() <= kinds.merge_minutes * 60e6
    else:
        adjacent = (pl.col("position").diff() == 1) & bool(columns.behaviour)
        near = adjacent | (pl.col("order").diff() == 0)
    same = pl.all_horizontal(pl.col(keys).eq_missing(pl.col(keys).shift()))
    runs = (
        events.with_row_index()
        .sort(*keys, "index")
        .group_by(run=(~(same & near)).fill_null(True).cum_sum())
        .agg(pl.last("index"), _SET.explode().unique().sort(), pl.col("has_target").any())
        .sort("index")
    )
    return events[runs["index"]].with_columns(runs["behaviours"], runs["has_target"])


def _names_in(events: pl.DataFrame) -> list[str]:
    return events["behaviours"].explode().drop_nulls().unique().sort().to_list()
