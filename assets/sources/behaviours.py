"""What was done with each item: flags or names → sets, and rows of one visit → one set."""

import polars as pl

from ...models import SettingError
from ...models.core import unknown
from ...models.data import MAX_BEHAVIOURS
from ..settings import FLAG, Behaviours, DatasetSettings
from .domains import ITEM

_WORDS = dict.fromkeys(("true", "t", "yes", "y", "x"), "1")
_WORDS |= dict.fromkeys(("false", "f", "no", "n"), "0")
_SET = pl.col("behaviours")
_NO_SET = pl.lit([], pl.List(pl.String))


def parse_behaviours(settings: DatasetSettings) -> list[pl.Expr]:
    """The behaviour columns' values from their text, or null for a bad one."""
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


def as_set(settings: DatasetSettings) -> pl.Expr:
    """A row's sorted names, from what `parse_behaviours` gives."""
    assert settings.behaviour_kinds is not None
    ignored = settings.behaviour_kinds.ignore
    if settings.columns.behaviour:
        shown = [pl.when(~pl.col("behaviour").is_in(ignored)).then("behaviour")]
    else:
        names = {role: role.removeprefix(FLAG) for role in sorted(settings.columns.flags())}
        shown = [pl.when(role).then(pl.lit(n)) for role, n in names.items() if n not in ignored]
    return pl.concat_list(shown).list.drop_nulls()


def vocabulary(events: pl.DataFrame, kinds: Behaviours) -> pl.DataFrame:
    """Each behaviour's `name` and `is_target`, the weakest first. Unnamed ones go by spelling."""
    rest = sorted(set(_found(events)) - set(kinds.named()))
    auxiliary, target = (rest if side is None else side for side in (kinds.auxiliary, kinds.target))
    sides = [False] * len(auxiliary) + [True] * len(target)
    return pl.DataFrame({"name": [*auxiliary, *target], "is_target": sides})


def mark_targets(events: pl.DataFrame, kinds: Behaviours) -> pl.DataFrame:
    """Add `has_target`: whether the set holds a target behaviour."""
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


def require_targets(events: pl.DataFrame, settings: DatasetSettings) -> None:
    """Refuse a name that no row has, since it may be misspelt, or a log with nothing to predict."""
    assert settings.behaviour_kinds is not None
    found = _found(events)
    for name in settings.behaviour_kinds.named() if settings.columns.behaviour else ():
        if name not in found:
            raise SettingError(f"behaviours: {unknown('behaviour', name, found)}")
    if not events["has_target"].any():
        raise SettingError("no row has a target behaviour. Check the table `behaviours`.")


def tally(events: pl.DataFrame, kinds: Behaviours) -> pl.DataFrame:
    """The `vocabulary`, with the number of `events` that have each behaviour."""
    names = vocabulary(events, kinds)
    sizes = [events["behaviours"].list.contains(name).sum() for name in names["name"]]
    return names.with_columns(events=pl.Series(sizes))


def not_empty(events: pl.DataFrame) -> pl.DataFrame:
    return events.filter(_SET != _NO_SET)


def merge_sets(events: pl.DataFrame, settings: DatasetSettings) -> pl.DataFrame:
    """One event for each run of a user's rows on an item. `events` are in order, with a `position`.

    The set stands where its last row stood, so that no input holds an action from the future.
    """
    assert settings.behaviour_kinds is not None
    keys = ["user_id", *ITEM, *(["split"] if "split" in events else [])]
    if settings.columns.time:
        gap = pl.col("timestamp").diff().dt.total_microseconds()
        near = gap <= settings.behaviour_kinds.merge_minutes * 60e6
    else:
        adjacent = (pl.col("position").diff() == 1) & bool(settings.columns.behaviour)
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


def _found(events: pl.DataFrame) -> list[str]:
    return events["behaviours"].explode().drop_nulls().unique().sort().to_list()
