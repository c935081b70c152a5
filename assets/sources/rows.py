"""Turns one file's rows into events, and names the line and the column of every bad value."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ...models import NextstopError
from ..settings import FLAG, TIME_PARTS, DatasetSettings, located
from .behaviours import behaviour_set, parse_behaviours
from .clock import read_clock
from .columns import column_numbers, count_named
from .file import File
from .formats import open_source
from .lists import Lists
from .numbers import DEGREES, bounded_number, unless_missing
from .points import is_point_column, order_warnings, split_points
from .source import Reject, Source, as_text
from .times import have_one_unit, joined_times

_SHOWN = 10
_EXACT = 2**53
_LIMITS = DEGREES | {"order": _EXACT, "rating": _EXACT}
_EXPECTED = {
    "user": "an id",
    "item": "an id",
    "date": "a date",
    **{role: f"the {role}" for role in TIME_PARTS},
    "time": "a time that exists, such as 2012-04-03T18:00:09Z or 1333476009 (or set time.format)",
    "utc_offset": "an offset from UTC, such as -240 or +09:00, or a zone in which the time exists",
    "order": f"a number of at most {_EXACT:,}",
    "rating": "a number",
    "domain": "the name of a domain",
    "behaviour": "the name of a behaviour",
    **{role: f"a number from -{limit} to {limit}, or nothing" for role, limit in DEGREES.items()},
}
_TYPES = {
    "time": pl.Datetime("us", "UTC"),
    "order": pl.Float64(),
    "latitude": pl.Float64(),
    "longitude": pl.Float64(),
    "category": pl.String(),
    "domain": pl.String(),
    "hour_of_week": pl.Int64(),
}
_STORED_TIMES: list[pl.DataType] = [
    pl.Datetime(unit, zone) for unit in ("ms", "us", "ns") for zone in (None, "UTC")
]
_MAY_BE_EMPTY = ("latitude", "longitude", "category")


class BadValuesError(NextstopError):
    """Some cells of a file cannot be read."""


class MisreadError(BadValuesError):
    """Most cells of one column cannot be read, so it is probably the wrong column."""


def open_events(path: Path, settings: DatasetSettings, columns: dict[str, str]) -> Source:
    file = File(path, settings.encoding, settings.member, quotes=settings.quotes)
    if settings.layout == "lists":
        return Lists.open(file, settings.part_labels)
    if settings.layout == "headerless":
        return open_source(file, None)
    return open_source(file, lambda header: count_named(header, columns.values()))


def read_rows(
    source: Source, settings: DatasetSettings, columns: dict[str, str], rejects: list[Reject] | None
) -> Iterator[pl.DataFrame]:
    """Read `columns` as batches of events. Bad rows go to `rejects`, or raise if that is None."""
    first, totals, start = list[Reject](), Counter[str](), 0
    for text in _cells(source, settings, columns, rejects):
        with located(f"{source.file}, column {columns.get('time')!r}"):
            values = _values(text, settings)
        bad = {}
        for role in columns:
            needs_value = text[role].is_not_null() | (role not in _MAY_BE_EMPTY)
            bad[role] = (values[role].is_null() & needs_value).arg_true()
            totals[role] += len(bad[role])
        if len(rows := pl.concat(bad.values())):
            listed, most = (first, _SHOWN - len(first)) if rejects is None else (rejects, len(rows))
            listed += _as_rejects(source, settings, text, bad, most, start) if most else []
            values = values.filter(~pl.int_range(pl.len()).is_in(rows.implode()))
        start += len(text)
        yield _as_events(values, source, settings)
    if first:
        misread = [role for role, count in totals.items() if 2 * count > start]
        raise _bad_values(source, first, totals.total(), misread)


def _as_events(values: pl.DataFrame, source: Source, settings: DatasetSettings) -> pl.DataFrame:
    extra: dict[str, pl.Expr] = {r: pl.col(r) for r in ("rating", "split") if r in values}
    if kinds := settings.behaviour_kinds:
        extra["behaviours"] = behaviour_set(kinds, settings.columns)
    if settings.domains and settings.domains.by == "file":
        values = values.with_columns(domain=pl.lit(source.file.path.name))
    rest = {role: role if role in values else pl.lit(None, kind) for role, kind in _TYPES.items()}
    events = values.select(user_id="user", item_id="item", **rest, **extra)
    return events.rename({"time": "timestamp"})


def _cells(
    source: Source, settings: DatasetSettings, columns: dict[str, str], rejects: list[Reject] | None
) -> Iterator[pl.DataFrame]:
    """Batches with a column of cells for each role. Stored times and degrees keep their types."""
    typed: dict[str, list[pl.DataType]] = {role: [pl.Float64()] for role in DEGREES}
    if not (settings.time.format or columns.keys() & {"date", "month"}):
        typed["time"] = _STORED_TIMES
    if is_point_column(columns):
        typed = {role: kinds for role, kinds in typed.items() if role not in DEGREES}
    numbers = column_numbers(source, columns)
    whole = _is_judged_whole(source, numbers, settings)
    for batch, text in enumerate(source.batches(numbers, rejects, typed, whole=whole)):
        if is_point_column(columns):
            if batch == 0:
                source.warnings.extend(order_warnings(text["latitude"], columns["latitude"]))
            text = text.with_columns(*split_points(text["latitude"], columns["latitude"]))
        for role in DEGREES.keys() & text.columns:
            is_text = text[role].dtype == pl.String
            missing = unless_missing(role) if is_text else pl.col(role).fill_nan(None)
            text = text.with_columns(missing)
        yield text.with_columns(joined_times(text)) if "time" in text else text


def _is_judged_whole(source: Source, numbers: dict[str, int], settings: DatasetSettings) -> bool:
    """Whether a cell's reading may depend on the rest of its column, so that it cannot be cut.

    The order of day and month does, the unit of Unix times does, and so does the `.0` of a float.
    """
    stored = {role: source.stored(number) for role, number in numbers.items()}
    if any(each.kind.is_float() for role, each in stored.items() if role not in _LIMITS):
        return True
    if "time" not in stored or settings.time.format:
        return False
    kind, bounds = stored["time"]
    speaks_for_itself = kind in (pl.Datetime, pl.Date) or (bounds and have_one_unit(*bounds))
    return bool(stored.keys() & {"date", "month"}) or not speaks_for_itself


def _values(text: pl.DataFrame, settings: DatasetSettings) -> pl.DataFrame:
    """Parse every cell of `text`. A bad value becomes null."""
    numbers = (bounded_number(text[role], limit) for role, limit in _LIMITS.items() if role in text)
    values = text.with_columns(*numbers, *parse_behaviours(settings))
    if settings.columns.time:
        name = f"{settings.columns.date or ''} {settings.columns.time}"
        zones = text.get_column("utc_offset", default=None)
        values = values.with_columns(*read_clock(text["time"], name, zones, settings.time))
    if settings.layout == "table":  # a header that came again, as in files that were joined
        user, item = (pl.col(r) == getattr(settings.columns, r) for r in ("user", "item"))
        values = values.with_columns(user=pl.when(user & item).then(None).otherwise("user"))
    if labels := settings.part_labels:
        part = pl.col("split").str.to_lowercase().replace_strict(labels, default=None)
        values = values.with_columns(part)
    return values


def _expected(role: str, settings: DatasetSettings) -> str:
    kinds = settings.behaviour_kinds
    if role == "split":
        return f"one of {', '.join(settings.part_labels or ())} (or set split.labels)"
    if role == "behaviour" and kinds and kinds.is_complete:
        return f"one of {', '.join(kinds.named())} (or name it in the table `behaviours`)"
    return "0 or 1" if role.startswith(FLAG) else _EXPECTED[role]


def _as_rejects(
    source: Source,
    settings: DatasetSettings,
    text: pl.DataFrame,
    bad: dict[str, pl.Series],
    most: int,
    start: int,
) -> list[Reject]:
    """Describe the first `most` bad values of a batch, which begins at the file's row `start`.

    `bad` maps each role to the indices of its bad rows in the batch.
    """
    cells = (
        (start + row, role, cell)
        for role, rows in bad.items()
        for row, cell in zip(rows[:most], as_text(text[role].gather(rows[:most])), strict=True)
    )
    first, columns = sorted(cells)[:most], settings.read_columns()
    lines, name = source.locate([row for row, _, _ in first]), source.file.path.name
    problems = {role: f"should be {_expected(role, settings)}" for role in {r for _, r, _ in first}}
    return [
        Reject(name, lines.get(row, row + 1), columns[role], cell, problems[role])
        for row, role, cell in first
    ]


def _bad_values(
    source: Source, first: list[Reject], total: int, misread: list[str]
) -> BadValuesError:
    lines = [f"{source.file} has {total:,} bad value{'s' * (total > 1)}:"]
    for _, line, column, value, problem in first:
        shown = "an empty cell" if value is None else repr(value[:80])
        lines.append(f"  {source.unit} {line}, column {column!r}: {shown} {problem}")
    if total > len(first):
        lines.append(f"  and {total - len(first):,} more")
    remedy = 'Mend or remove these rows, or set bad_rows = "reject" to go on without them.'
    if not misread:
        return BadValuesError("\n".join([*lines, remedy]))
    cause = f"Most values of the {misread[0]} are bad, so check that its column is the right one."
    return MisreadError("\n".join([*lines, cause, remedy]))
