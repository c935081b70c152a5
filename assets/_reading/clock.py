"""When an event was, and what hour it was there."""

import re
from dataclasses import replace

import polars as pl

from .._settings.sections import Time
from .numbers import as_number
from .times import parse_times

_SIGNED = r"([+-])(\d\d?):?(\d\d)?"
_OFFSET_CELL = rf"^(?:UTC|GMT)? ?{_SIGNED}$"
_CLOCK_LIKE = r":|^(UTC|GMT)|^[+-]0\d\d\d$|^[+-]1[0-4](00|30|45)$"
_OWN_OFFSET = rf":\d\d(?:\.\d+)? ?{_SIGNED}(?: \d{{4}})?$"
_FARTHEST_HOURS = 15


def parse_offsets(text: pl.Series) -> pl.Series:
    """Minutes east of UTC, from +09:00 or from hours, minutes or seconds, as their size tells."""
    cell = pl.first().str.to_uppercase().replace(["Z", "UTC", "GMT"], "0")
    number = as_number(cell)
    size = number.abs().filter(number != 0).median()
    each = pl.when(size <= _FARTHEST_HOURS).then(60).when(size <= 60 * _FARTHEST_HOURS).then(1)
    minutes = (
        pl.when(cell.str.contains(_CLOCK_LIKE))
        .then(_minutes(cell, _OFFSET_CELL))
        .otherwise(number * each.otherwise(1 / 60))
    )
    plausible = pl.when(minutes.abs() <= 60 * _FARTHEST_HOURS).then(minutes.round())
    return text.to_frame().select(plausible.cast(pl.Int64)).to_series()


def read_clock(
    text: pl.Series, column: str, offsets: pl.Series | None, settings: Time
) -> pl.DataFrame:
    """`time` in UTC, and the local `hour_of_week`, from the cells `text` of `column`.

    A time without a zone is local, unless its column's name says UTC. What is local is told by the
    `offsets`, else by `settings.zone`, or where that is UTC by each time's own offset.
    """
    says_utc = re.search("utc|gmt", column, re.IGNORECASE)
    in_utc = replace(settings, zone="UTC")
    time = parse_times(text, in_utc if says_utc or offsets is not None else settings)
    if offsets is not None and not says_utc:
        # Only a time without a zone of its own moves when it is read in another.
        local = time != parse_times(text, replace(settings, zone="Etc/GMT-1"))
        time = time - _duration(offsets.fill_null(0) * local.cast(pl.Int64))
    if offsets is None and settings.zone == "UTC" and not text.str.ends_with("Z").all():
        offsets = text.to_frame().select(_minutes(pl.first(), _OWN_OFFSET)).to_series()
    clock = time.dt.convert_time_zone(settings.zone)
    if offsets is not None:
        clock = time + _duration(offsets.fill_null(0))
    hour = (clock.dt.weekday().cast(pl.Int64) - 1) * 24 + clock.dt.hour()
    return pl.DataFrame({"time": time, "hour_of_week": hour})


def _minutes(text: pl.Expr, pattern: str) -> pl.Expr:
    sign, hours, minutes = (text.str.extract_groups(pattern).struct[n] for n in range(3))
    size = hours.cast(pl.Int64) * 60 + minutes.cast(pl.Int64).fill_null(0)
    return pl.when(sign == "-").then(-size).otherwise(size)


def _duration(minutes: pl.Series) -> pl.Series:
    return (minutes * 60_000_000).cast(pl.Duration("us"))
