"""Works out each event's time in UTC and its local hour, from times, offsets and zones."""

import re
from dataclasses import replace
from typing import TypeVar

import polars as pl

from ..settings import Time, zone_names
from .numbers import as_number
from .times import parse_times

Times = TypeVar("Times", pl.Series, pl.Expr)

_SIGNED = r"([+-])(\d\d?):?(\d\d)?"
_OFFSET_CELL = rf"^(?:UTC|GMT)? ?{_SIGNED}$"
_CLOCK_LIKE = r":|^(UTC|GMT)|^[+-]0\d\d\d$|^[+-]1[0-4](00|30|45)$"
_OFFSET_IN_TIME = rf":\d\d(?:\.\d+)? ?{_SIGNED}(?: \d{{4}})?$"
_NAMED_OFFSET = rf"(?i)(?:UTC|GMT) ?{_SIGNED}"
# At either end of a word, as in utcTime, time_gmt and CreatedUTCDate, but not in "outcome".
_SAYS_UTC = r"(?i:(?<![a-z])(utc|gmt)|(utc|gmt)(?![a-z]))|(?<=[a-z])(UTC|GMT|Utc|Gmt)"
_FARTHEST_HOURS = 15


def parse_offsets(text: pl.Series) -> pl.Series:
    """Parse UTC offsets into minutes. Bare numbers are hours, minutes or seconds, by their size."""
    cell = pl.first().str.to_uppercase().replace(["Z", "UTC", "GMT"], "0")
    number = as_number(cell)
    size = number.abs().filter(number != 0).median()
    unit = pl.when(size <= _FARTHEST_HOURS).then(60).when(size <= 60 * _FARTHEST_HOURS).then(1)
    minutes = (
        pl.when(cell.str.contains(_CLOCK_LIKE))
        .then(_minutes(cell, _OFFSET_CELL))
        .otherwise(number * unit.otherwise(1 / 60))
    )
    plausible = pl.when(minutes.abs() <= 60 * _FARTHEST_HOURS).then(minutes.round())
    return text.to_frame().select(plausible.cast(pl.Int64)).to_series()


def parse_zones(text: pl.Series) -> pl.Series:
    """Parse IANA zone names in any letter case. A cell that names no zone becomes null."""
    return text.str.to_lowercase().replace_strict(zone_names(), default=None)


def read_clock(text: pl.Series, name: str, zones: pl.Series | None, settings: Time) -> pl.DataFrame:
    """Parse a time column into `time` in UTC, the local `hour_of_week` and any `utc_offset`.

    A time without a zone is local, unless the column's `name` says UTC. The local zone is the first
    there is of: each row's offset or zone name in `zones`, an offset in `name`, `settings.zone`
    other than UTC, and the offset that is written in each time.
    """
    named = re.search(_NAMED_OFFSET, name)
    says_utc, in_utc = not named and re.search(_SAYS_UTC, name), replace(settings, zone="UTC")
    if zones is None and named:
        zones = pl.repeat(named[0], len(text), eager=True)
    time = parse_times(text, in_utc if says_utc or zones is not None else settings)
    offsets = None
    if zones is not None:
        # Only a time without a zone of its own moves when it is read in another.
        local = time != (time if says_utc else parse_times(text, replace(in_utc, zone="Etc/GMT-1")))
        offsets = _offsets(zones, time, local)
        time = time - _duration(offsets.fill_null(0) * local.cast(pl.Int64))
    elif settings.zone == "UTC" and text.dtype == pl.String and not text.str.ends_with("Z").all():
        offsets = text.to_frame().select(_minutes(pl.first(), _OFFSET_IN_TIME)).to_series()
    clock = time.dt.convert_time_zone(settings.zone)
    if offsets is not None:
        clock = time + _duration(offsets.fill_null(0))
    hour = hour_of_week(clock)
    return pl.DataFrame({"time": time, "hour_of_week": hour}).with_columns(utc_offset=offsets)


def hour_of_week(clock: Times) -> Times:
    """The hour of each time in its own zone, from 0 at the start of Monday to 167."""
    return (clock.dt.weekday().cast(pl.Int64) - 1) * 24 + clock.dt.hour()


def _offsets(zones: pl.Series, time: pl.Series, local: pl.Series) -> pl.Series:
    """Minutes east of UTC at each `time`. Where `local` is true, `time` is a wall-clock time."""
    offsets = parse_offsets(zones)
    rows = pl.DataFrame({"zone": zones, "time": time, "local": local}).with_row_index()
    rows = rows.filter(offsets.is_null()).with_columns(pl.col("zone").map_batches(parse_zones))
    for (zone,), group in rows.drop_nulls("zone").group_by("zone"):
        shown = pl.col("time").dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        there = pl.when("local").then(shown).otherwise(pl.col("time").dt.convert_time_zone(zone))
        east = there.dt.base_utc_offset() + there.dt.dst_offset()
        offsets.scatter(group["index"], group.select(east.dt.total_minutes()).to_series())
    return offsets


def _minutes(text: pl.Expr, pattern: str) -> pl.Expr:
    sign, hours, minutes = (text.str.extract_groups(pattern).struct[n] for n in range(3))
    size = hours.cast(pl.Int64) * 60 + minutes.cast(pl.Int64).fill_null(0)
    return pl.when(sign == "-").then(-size).otherwise(size)


def _duration(minutes: pl.Series) -> pl.Series:
    return (minutes * 60_000_000).cast(pl.Duration("us"))
