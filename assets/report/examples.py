"""The report's example users: each one's latest events, beside the list that is stored for them."""

import re

import polars as pl

from ..sources import ITEM, in_batches
from ..stages import DATASET_PROFILE, SPLITS
from ..store import Dataset, Facts, Result, Task, item_columns
from .choice import Choice
from .distances import km_from
from .entries import Entry
from .user_map import user_map

_ROWS = 10
# Where the examples stand among the users, by the length of their history.
_QUANTILES = {"a short history": 0.1, "a typical history": 0.5, "a long history": 0.9}
# The server's page takes its names from the same columns.
_NAME = re.compile(r"((venue|place|item|product|poi|business)_?)?(name|title|label)", re.IGNORECASE)
_LONGEST_NAME = 120


def example_section(task: Task, entries: list[Entry], choice: Choice) -> Facts | None:
    """The lists of the chosen experiment, or of the last one if none could be chosen."""
    entry = choice.entry or next((e for e in entries[::-1] if not e.recipe.model.oracle), None)
    if task.dataset.settings.private or entry is None or not (stored := entry.lists[choice.seed]):
        return None
    splits, places = SPLITS.require(task), DATASET_PROFILE.require(task).table("places")
    if not (users := example_users(splits)):
        return None
    events, lists = _rows_of(splits, "splits", users), _rows_of(stored, "recommendations", users)
    gains = _rows_of(entry.evaluations[choice.seed], "gains", users).filter(slice=entry.headline)
    items, warnings = _named(
        task.dataset, places.join(_items_in(events, lists), ITEM, "semi", nulls_equal=True)
    )
    ordered, cards = task.dataset.settings.is_ordered, []
    for user, kind in users.items():
        history, listed = (_with(items, rows.filter(user_id=user)) for rows in (events, lists))
        card = _card(history, listed.head(_ROWS), places, ordered=ordered)
        own = gains.filter(user_id=user).select("terms", value=pl.col("gain") / pl.col("terms"))
        cards.append(card | {"user": user, "kind": kind, "score": next(iter(own.to_dicts()), None)})
    about = {"entry": entry, "seed": entry.seeds[choice.seed], "refit": stored.facts["refit"]}
    return about | {"cards": cards, "warnings": warnings}


def example_users(splits: Result) -> dict[str, str]:
    """Up to three tested users, and what kind of history each has. Accuracy has no say in it."""
    with splits.reading("splits") as stored:  # one batch has users enough to choose from
        batches = in_batches(stored.select("user_id", "part"))
        rows = next((each for each in batches if (each["part"] == "test").any()), None)
    if rows is None:
        return {}
    users = rows.group_by("user_id").agg(pl.len(), tested=(pl.col("part") == "test").any())
    ids = users.filter("tested").sort("len", "user_id")["user_id"]
    if len(ids) < len(_QUANTILES):
        return dict.fromkeys(ids, "")
    return {ids[int(share * len(ids))]: kind for kind, share in _QUANTILES.items()}


def _rows_of(result: Result, table: str, users: dict[str, str]) -> pl.DataFrame:
    """Equalities, unlike `is_in`, let the reader skip the row groups of other users."""
    with result.reading(table) as rows:
        return rows.filter(pl.any_horizontal(pl.col("user_id") == u for u in users)).collect()


def _items_in(*tables: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(table.select(ITEM) for table in tables)


def _with(items: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.join(items, ITEM, "left", nulls_equal=True, maintain_order="left")


def _named(dataset: Dataset, items: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Give each item a `name` (its own, else its category, else its id), and a `detail` beside it.

    Also return a warning for each table of items that cannot be read.
    """
    columns, warnings = item_columns(dataset)
    name, category = pl.lit(None, pl.String), _text("category")
    if columns is not None:
        own = pl.coalesce(*(_text(each) for each in columns.columns if _NAME.fullmatch(each)), name)
        kind = _text("category") if "category" in columns else name
        found = columns.select(item_id="id", own=own, kind=kind)
        items = items.join(found, "item_id", "left")
        name, category = pl.col("own"), pl.coalesce(category, "kind")
    detail = pl.when(name.is_not_null()).then(category).when(category.is_not_null()).then("item_id")
    return items.select(
        *ITEM,
        "latitude",
        "longitude",
        name=_shortened(pl.coalesce(name, category, "item_id")),
        detail=_shortened(detail),
    ), warnings


def _text(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.String).str.strip_chars().replace("", None)


def _shortened(text: pl.Expr) -> pl.Expr:
    cut = text.str.head(_LONGEST_NAME - 1) + "…"
    return pl.when(text.str.len_chars() > _LONGEST_NAME).then(cut).otherwise(text)


def _card(
    history: pl.DataFrame, listed: pl.DataFrame, places: pl.DataFrame, *, ordered: bool
) -> Facts:
    visits = history.group_by(*ITEM, "latitude", "longitude", maintain_order=True).len("visits")
    last = history.select("latitude", "longitude").row(-1) if ordered else (None, None)
    listed = _with(visits.select(*ITEM, "visits"), listed).with_columns(
        km=km_from(*(pl.lit(degrees, pl.Float64) for degrees in last))
    )
    latest = history.tail(_ROWS).reverse()
    return {
        "events": len(history),
        "items": len(visits),
        "latest": latest.with_columns(when=_local_hour()).to_dicts(),
        "list": listed.to_dicts(),
        "map": user_map(visits, latest, listed, places, ordered=ordered),
    }


def _local_hour() -> pl.Expr:
    """The split keeps UTC and the local hour of the week, which together give the local date."""
    time = pl.col("timestamp")
    in_utc = (time.dt.weekday().cast(pl.Int64) - 1) * 24 + time.dt.hour()
    ahead = (pl.col("hour_of_week") - in_utc + 84) % 168 - 84
    return (time + pl.duration(hours=ahead)).dt.to_string("%a %-d %b %Y, %Hh")
