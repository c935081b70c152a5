"""Guesses which columns hold the time. Names suggest them, and the values decide."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from ...models import SettingError
from ..settings import TIME_PARTS, Time
from .columns import column_numbers, count_named, folded, named_like
from .source import Source
from .times import joined_times, parse_times

Choice = dict[str, str]

_CLOCK = r"(?i)\d\d?:\d\d[\d:.]* ?([ap]m)?"
_HOUR = r"[01]?\d|2[0-3]"
_NUMBER = r"-?\d+([.,]\d+)?"
_NAMES_A_CODE = r"(?i)(id|no|nr|num|number|code|key|phone|isbn|zip)$"
# A column whose name says nothing is taken for the time only if its values lie in these years.
_LIKELY_YEARS = (1990, 2040)


def completed(source: Source, time: str) -> Choice:
    """The column `time`, with the columns that hold the rest of each time, if it is only a part."""
    if not count_named(source.header, [time]):
        return {"time": time}
    name = source.header[column_numbers(source, {"time": time})["time"]].strip()
    cells, parts = source.examples(name), _parts(source.header)
    calendar = {"month", "day"} <= parts.keys() and "year" in parts
    if calendar and name == parts["year"]:
        return {"time": time} | {role: parts[role] for role in TIME_PARTS if role in parts}
    is_hour = name == parts.get("hour") and all(re.fullmatch(_HOUR, cell) for cell in cells)
    if is_hour or any(re.fullmatch(_CLOCK, cell) for cell in cells):
        if calendar:
            return {"time": time, "date": parts["year"]} | {r: parts[r] for r in ("month", "day")}
        dates = [each.strip() for each in source.header if re.search("date|^day$", folded(each))]
        if len(dates) == 1:
            return {"time": time, "date": dates[0]}
    return {"time": time}


def guess_time(
    source: Source, free: Sequence[str], settings: Time, *, unnamed_too: bool
) -> Choice | None:
    """The first of the `free` columns whose name suggests a time, and whose values bear that out.

    With `unnamed_too`, a column of any name will do if it alone holds dates. A column that is named
    like a time but only counts, as 1, 2, 3 do, is the last resort, and gives the `order`. The
    result is None if it is not clear which column is meant, and empty if no column holds a time.
    """
    named = [[completed(source, name.strip()) for name in tier] for tier in _suggested(free)]
    for tier in named:
        if readable := [each for each in tier if _reads_as_times(source, each, settings)]:
            return _with_hour(source, readable[0], settings) if len(readable) == 1 else None
    if unnamed_too and (dated := [name for name in free if _holds_dates(source, name, settings)]):
        return {"time": dated[0].strip()} if len(dated) == 1 else None
    if not named or len(named[0]) > 1:
        return None if named else {}
    cells = source.examples((first := named[0][0])["time"])
    counts = len(first) == 1 and cells and all(re.fullmatch(_NUMBER, cell) for cell in cells)
    return {"order": first["time"]} if counts and not settings.format else first


def _suggested(free: Sequence[str]) -> Iterator[list[str]]:
    """Groups of columns whose names suggest a time, the most trusted first."""
    yield from named_like(free)["time"]
    if {"year", "month", "day"} <= (parts := _parts(free)).keys():
        yield [parts["year"]]


def _parts(header: Sequence[str]) -> dict[str, str]:
    """Map `year`, `month` and so on to the one column called so, perhaps as `date_year`."""
    found = {
        role: [name.strip() for name in header if re.fullmatch(rf"(\w+_)?{role}", folded(name))]
        for role in ("year", *TIME_PARTS)
    }
    return {role: names[0] for role, names in found.items() if len(names) == 1}


def _with_hour(source: Source, choice: Choice, settings: Time) -> Choice:
    """Join a column called `hour` to a column of dates that have no time of day."""
    if len(choice) == 1 and (hour := _parts(source.header).get("hour")):
        joined = completed(source, hour)
        if joined.get("date") == choice["time"] and _reads_as_times(source, joined, settings):
            return joined
    return choice


def _reads_as_times(source: Source, choice: Choice, settings: Time) -> bool:
    try:
        years = _years(source, choice, settings)
    except SettingError:  # they may well be times, and the reader will say which setting they need
        return True
    return 2 * years.count() >= len(years) and (bool(settings.format) or (years != 1970).any())


def _holds_dates(source: Source, name: str, settings: Time) -> bool:
    cells = source.examples(name)
    if not cells or (re.search(_NAMES_A_CODE, name.strip()) and re.fullmatch(_NUMBER, cells[0])):
        return False
    try:
        years = _years(source, {"time": name}, settings)
    except SettingError:
        return False
    return 2 * years.is_between(*_LIKELY_YEARS).sum() > len(years)


def _years(source: Source, choice: Mapping[str, str], settings: Time) -> pl.Series:
    """The year of each filled time in the sample, or null where it cannot be read."""
    text = joined_times(source.sampled(choice)).drop_nulls()
    orders = (True, False) if settings.day_first is None else (settings.day_first,)
    read = (parse_times(text, replace(settings, day_first=each)) for each in orders)
    return max(read, key=pl.Series.count).dt.year()
