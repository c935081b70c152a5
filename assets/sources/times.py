"""Parses times as people write them."""

import re
from functools import cache
from itertools import compress, product

import polars as pl

from ...models import SettingError
from ..settings import Time
from .frames import on_all_cores

UTC = pl.Datetime("us", "UTC")

_NUMBER = r"^-?\d+(\.\d+)?$"
_AMBIGUOUS = r"^(\d{1,2})[/-](\d{1,2})[/-](?:\d{2}|\d{4})\b"
_DATES = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%d %B %Y", "%d-%b-%Y"]
_DATES += ["%d-%b-%y", "%B %d, %Y", "%B %d %Y", "%a, %d %b %Y", "%A, %B %d, %Y"]
_CLOCKS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
_WHOLE = ["%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%Y%m%dT%H%M%S%#z", "%Y%m%dT%H%M%S"]
# Polars reads fields of fixed width six times as fast, so the commonest such formats come first.
_FIXED = ["%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S"]
_COMPACT = "%Y%m%d%H%M%S"
_SAMPLE = 1000
_YEARS = (1900, 2200)
_MOST_UNREADABLE = 20


def joined_times(text: pl.DataFrame) -> pl.Series:
    """Each row's time as one text, from the columns `time`, `date`, `month` and so on."""
    clock = [pl.col("time")] if "date" in text else []
    date = pl.col("date" if clock else "time")
    if "month" in text:
        text = text.select(pl.col(pl.String).str.replace(r"^(\d+)[.,]0+$", "$1"))  # 3.0 is March
        year = pl.when(date.str.len_chars() == 4).then(date)
        numbers, words = pl.format("{}-{}-{}", year, "month", "day"), ["day", "month", year]
        is_number = pl.col("month").str.contains(r"^\d+$")
        date = pl.when(is_number).then(numbers).otherwise(pl.concat_str(words, separator=" "))
    if parts := [
        pl.col(role).str.zfill(2) for role in ("hour", "minute", "second") if role in text
    ]:
        clock = [pl.concat_str(parts, separator=":")]
    return text.select(time=pl.concat_str(date, *clock, separator=" ") if clock else date)["time"]


def parse_times(text: pl.Series, settings: Time) -> pl.Series:
    """Parse times into UTC, with null for what cannot be read. Ambiguous dates are refused.

    A column that already has times needs only its zone.
    """
    if text.dtype == pl.Datetime:
        return _in_utc(text.dt.cast_time_unit("us"), settings.zone)
    if settings.format in ("epoch", "epoch-ms"):
        return _epoch(text, 1e6 if settings.format == "epoch" else 1e3)
    if settings.format:
        try:
            return _parse(text, settings.format, settings.zone)
        except pl.exceptions.PolarsError as error:
            raise SettingError(f"time.format {settings.format!r} is no use: {error}") from error
    if on_all_cores(text, pl.first().str.contains(_NUMBER)).sum() * 2 > text.count():
        return _parse_numeric(text, settings.zone)
    if (text.str.ends_with("UTC") | text.str.ends_with("GMT")).any():
        text = text.str.replace(r" ?(UTC|GMT)$", "Z")
    day_first = _require_date_order(text) if settings.day_first is None else settings.day_first
    return _parse_written(text, "%d{0}%m{0}{1}" if day_first else "%m{0}%d{0}{1}", settings.zone)


def is_ambiguous(text: pl.Series) -> pl.Series:
    """Which dates are written like 03/04/2012, so that the day or the month may come first."""
    return on_all_cores(text, pl.first().str.contains(_AMBIGUOUS))


def day_comes_first(text: pl.Series) -> bool | None:
    """Whether the day comes first, going by the dates with a number past 12. None if unknown."""
    first, second = _ambiguous_dates(text).select((pl.nth(1, 2) > 12).sum()).row(0)
    return None if first == second else bool(first > second)


def _require_date_order(text: pl.Series) -> bool | None:
    """Like `day_comes_first`, but raise if the order is unknown and matters."""
    dates = _ambiguous_dates(text)
    day_first = day_comes_first(dates["cell"])
    if day_first is None and len(unclear := dates.filter(pl.nth(1) != pl.nth(2))):
        raise SettingError(
            f"in times such as {unclear.item(0, 0)!r}, day and month cannot be told apart. Set "
            "time.day_first to true or false, or time.format to a pattern such as %d/%m/%Y."
        )
    return day_first


def _ambiguous_dates(text: pl.Series) -> pl.DataFrame:
    """The ambiguous dates as `cell`, with their first two numbers."""
    dates = text.filter(is_ambiguous(text)).to_frame("cell")
    numbers = pl.first().str.extract_groups(_AMBIGUOUS).struct.field("*").cast(pl.Int64)
    return dates.with_columns(numbers)


def _parse_numeric(text: pl.Series, zone: str) -> pl.Series:
    """Parse compact dates such as 20120403, or else Unix times in the unit that fits their size."""
    cells = text.to_frame()
    sample = cells.drop_nulls().gather_every(len(text) // _SAMPLE + 1)
    for digits in (8, 10, 12, 14):
        whole = pl.when(pl.first().str.contains(rf"^(19|20)\d{{{digits - 2}}}$")).then(pl.first())
        padded = whole.str.pad_end(14, "0")
        if 2 * _parse(sample.select(padded).to_series(), _COMPACT, "UTC").count() > len(sample):
            return _parse(cells.select(padded).to_series(), _COMPACT, zone)
    number = text.cast(pl.Float64, strict=False)
    if number.is_between(20_000, 80_000).all():
        raise SettingError(
            f"times such as {text[0]!r} may be a spreadsheet's day numbers. Format the column as "
            'dates and save it again, or set time.format = "epoch" if they are seconds.'
        )
    # Seconds pass 1e11 in the year 5138, so larger numbers are in a finer unit.
    size = number.abs().quantile(0.5) or 0
    times = _epoch(text, 1e6 / 1000 ** sum(size > bound for bound in (1e11, 1e14, 1e17)))
    # Among real times, one in 1970 is a placeholder, or in a coarser unit than the rest.
    return times.scatter((times.dt.year() == 1970).arg_true(), None) if size > 3e8 else times


def have_one_unit(least: int, greatest: int) -> bool:
    """Whether any of the whole numbers in this range would be read as Unix times in one unit.

    That holds from 1979 to 2030. Later seconds begin with 19, and could be compact dates.
    """
    return any(3e8 * unit < least and greatest < 1.9e9 * unit for unit in (1, 1e3, 1e6, 1e9))


def _epoch(text: pl.Series, microseconds_each: float) -> pl.Series:
    cell = pl.first()
    number = pl.when(cell.str.contains(_NUMBER)).then(cell.cast(pl.Float64, strict=False))
    micro = (number * microseconds_each).round()
    plausible = pl.when(micro.is_between(-2.2e15, 7.2e15)).then(micro)  # 1900 to 2198
    return text.to_frame().select(plausible.cast(pl.Int64, strict=False).cast(UTC)).to_series()


def _parse_written(text: pl.Series, numeric_date: str, zone: str) -> pl.Series:
    """Find the format of the first unread value, read all that have it, and so on."""
    times = pl.Series([None], dtype=UTC).new_from_index(0, len(text))
    unread, unreadable = text.is_not_null().arg_true(), 0
    while len(unread) and unreadable < _MOST_UNREADABLE:
        rest = text.gather(unread)
        if format := _format_of(rest.head(1), _formats(numeric_date)):
            times = times.scatter(unread, _parse(rest, format, zone))
            # A time that the zone's clocks skip has this format too, though it stays null.
            parsed = times.gather(unread) if zone == "UTC" else _parse(rest, format, "UTC")
            unread = unread.filter(parsed.is_null())
        else:
            unread, unreadable = unread.filter(rest != rest[0]), unreadable + 1
    return times


def _format_of(value: pl.Series, formats: list[str]) -> str | None:
    """The first of `formats` that reads `value` as a plausible time.

    One query tries the usual ones, and only if none fits does another try the hundreds of others.
    """
    for some in filter(None, (formats[: len(_FIXED)], formats[len(_FIXED) :])):
        years = (_as_time(format).dt.year().is_between(*_YEARS).alias(format) for format in some)
        if found := next(compress(some, value.to_frame().select(years).row(0)), None):
            return found
    return None


@cache
def _formats(numeric_date: str) -> list[str]:
    dates = _DATES + [numeric_date.format(mark, year) for mark in "/-" for year in ("%Y", "%y")]
    joined = product(dates, ("T", " ", ", "), _CLOCKS, ("%#z", ""))
    hourly = product(dates, ("T", " "), ("%H", "%I %p"))
    usual = [*_FIXED, *map("".join, joined), *dates, *_WHOLE, *map("".join, hourly)]
    return list(dict.fromkeys([*usual, "%Y%m%d %H:%M:%S", "%Y%m%d %H:%M", "%Y%m%d %H"]))


def _parse(text: pl.Series, format: str, zone: str) -> pl.Series:
    """Parse with one format. An hour that clocks repeat is the earlier; one they skip is null."""
    is_utc = format.endswith(("Z", "UTC", "GMT")) and "%Z" not in format
    return _in_utc(on_all_cores(text, _as_time(format)), "UTC" if is_utc else zone)


def _as_time(format: str) -> pl.Expr:
    """Polars refuses an hour without minutes, so a format that lacks them is given some."""
    text = pl.first()
    if re.search("%[HIkl]", format) and "%M" not in format:
        text, format = text + " 00", f"{format} %M"
    return text.str.to_datetime(format, time_unit="us", strict=False, cache=False)


def _in_utc(times: pl.Series, zone: str) -> pl.Series:
    """Times in UTC, or null for implausible ones. Those without a zone are in `zone`."""
    if times.dtype != UTC:
        times = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    plausible = pl.when(pl.first().dt.year().is_between(*_YEARS)).then(pl.first())
    return times.dt.convert_time_zone("UTC").to_frame().select(plausible).to_series()
