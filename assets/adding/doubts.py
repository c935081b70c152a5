"""Checks that the events, as they were read, could be those of a real log."""

from datetime import datetime
from itertools import pairwise

import polars as pl

from ...models import SettingError
from ..settings import DatasetSettings
from ..sources import in_batches, row_counts
from ..store import Facts

# What logs write in place of a visitor who has not signed in, in lower case.
_NOBODY = ["na", "n/a", "#n/a", "nan", "null", "none", "nil", "\\n", "-", "?", "undefined"]
_NOBODY += ["unknown", "anonymous", "anon", "guest", "(not set)", "-1"]
_NOBODY += ["00000000-0000-0000-0000-000000000000"]
# In a smaller log, any one user may have most of the events.
_ENOUGH_EVENTS = 50
_TIMES_THE_NEXT = 5
_SETTINGS = {"(min_length)": "filter.min_length", "(core)": "filter.core"}
_SETTINGS |= {"(min_targets)": "filter.min_targets"}


def require_real_times(span: tuple[datetime, datetime], settings: DatasetSettings) -> None:
    """Small numbers read as Unix times all fall in 1970. `span` has the first and the last time."""
    if not settings.time.format and all(time.year in (1969, 1970) for time in span):
        raise SettingError(
            f"Every time in the column {settings.columns.time!r} falls in 1970, so these are "
            "probably no times. Name the right column with columns.time. If this one only gives "
            "the order, name it with columns.order. If it does count seconds from 1970, set "
            'time.format = "epoch".'
        )


def doubts_about_users(
    events: pl.LazyFrame, settings: DatasetSettings, *, guessed: bool
) -> list[str]:
    """Warn of a user who is probably no person. If they have half of the events, raise instead.

    Args:
        guessed: Whether the column was guessed. If it was named, only a placeholder is refused.
    """
    sizes = row_counts(in_batches(events.select("user_id"))).rename({"len": "events"})
    sizes = sizes.filter(~pl.col("user_id").is_in(settings.filter.ignore_users or ()))
    sizes, total = sizes.sort("events", "user_id", descending=True), int(sizes["events"].sum())
    if total < _ENOUGH_EVENTS:
        return []
    (user, size), *others = sizes.head(2).rows()
    is_giant = len(sizes) > 2 and 2 * size >= total and size >= _TIMES_THE_NEXT * others[0][1]
    nobody = sizes.filter(pl.col("user_id").str.to_lowercase().is_in(_NOBODY))
    if not is_giant and nobody.is_empty():
        return []
    user, size = (user, size) if is_giant else nobody.row(0)
    is_placeholder, column = user.lower() in _NOBODY, settings.columns.user
    doubt = (
        f"The user {user[:60]!r} has {size:,} of the {total:,} events, and is probably no one "
        f"person. If the column {column!r} says that for anonymous visitors, name a column of "
        "sessions with columns.user, or drop their events with filter.ignore_users."
    )
    if is_placeholder and 2 * size >= total:
        raise SettingError(doubt)
    if is_giant and guessed:
        raise SettingError(f"{doubt} To keep this user, confirm the column with columns.user.")
    return [doubt]


def lost_order(settings: DatasetSettings, duplicates: int) -> list[str]:
    if settings.is_ordered or not duplicates:
        return []
    return [
        f"The events have no time, so {duplicates:,} repeated pair(s) of a user and an item count "
        "as duplicates. If the rows are in the order of events, set row_order = true to keep both "
        "the repeats and the order."
    ]


def harsh_filter(read: Facts, funnel: list[Facts]) -> list[str]:
    """If the filter drops most users, name the setting that drops the most."""
    if not funnel or 2 * funnel[-1]["users"] >= read["users"]:
        return []
    losses = [
        (before["users"] - after["users"], setting)
        for before, after in pairwise([read, *funnel])
        for ending, setting in _SETTINGS.items()
        if after["step"].endswith(ending)
    ]
    return [
        f"The filter keeps only {funnel[-1]['users']:,} of the {read['users']:,} users. A lower "
        f"{setting} would keep more, and 0 turns it off."
        for _, setting in sorted(losses)[-1:]
    ]
