"""Files → events, with every bad value named by its file, line and column."""

from pathlib import Path

import polars as pl

from ...models.errors import NextstopError
from ..frames import repeated
from ..settings.dataset import DatasetSettings
from ..settings.sections import FLAG
from ..settings.toml import located
from .behaviours import as_set, mark_targets, parse_behaviours, require_targets
from .columns import column_numbers, count_named
from .domains import ITEM, assign_domains, require_named, require_one_order
from .lists import Lists
from .source import Source
from .times import parse_times

DEGREES = {"latitude": 90, "longitude": 180}
EVENT = ("user_id", *ITEM, "timestamp", "order")

_SHOWN = 10
_EXACT = 2**53
_EXPECTED = {
    "user": "an id",
    "item": "an id",
    "time": "a time that exists, such as 2012-04-03T18:00:09Z or 1333476009 (or set time.format)",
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
}
_MAY_BE_EMPTY = ("latitude", "longitude", "category")


class BadValuesError(NextstopError):
    """Some cells of a file cannot be read."""


def duplicates(events: pl.DataFrame) -> pl.Series:
    """Which rows are exact copies of an earlier one."""
    return repeated(events, [*EVENT, *(c for c in ("behaviours", "split") if c in events)])


def read_events(
    files: list[Path], settings: DatasetSettings, *, whole: bool = True
) -> tuple[pl.DataFrame, int]:
    """All events in file order, less exact duplicates, and how many duplicates there were.

    Files that are not the `whole` dataset need not hold every domain and behaviour that is named.
    """
    parts: list[pl.DataFrame] = []
    for path in files:
        parts.append(_read_file(path, settings, sum(map(len, parts))))
    events = pl.concat(parts)
    del parts
    if events.is_empty():
        raise NextstopError(f"{', '.join(map(str, files))}: there are no rows below the header.")
    if settings.row_order:
        events = events.with_columns(order=pl.int_range(pl.len()).cast(pl.Float64))
    if whole and settings.domains:
        require_named(events, settings.domains)
    events = assign_domains(events, settings)
    if whole and settings.domains and not settings.columns.time:
        require_one_order(events)
    if kinds := settings.behaviour_kinds:
        events = mark_targets(events, kinds)
        if whole:
            require_targets(events, settings)
    distinct = events.filter(~duplicates(events))
    local = pl.col("timestamp").dt.convert_time_zone(settings.time.zone)
    hour = (local.dt.weekday().cast(pl.Int64) - 1) * 24 + local.dt.hour()
    return distinct.with_columns(hour_of_week=hour), len(events) - len(distinct)


def _read_file(path: Path, settings: DatasetSettings, earlier: int) -> pl.DataFrame:
    columns = settings.read_columns()
    source = (
        Lists.of(path, settings.encoding, settings.part_labels)
        if settings.layout == "lists"
        else Source.open(path, settings.encoding, lambda header: count_named(header, columns))
    )
    text = source.cells(column_numbers(source, columns), earlier)
    limits = DEGREES | {"order": _EXACT, "rating": _EXACT}
    values = text.with_columns(
        bounded_number(role, limits[role]) for role in limits if role in columns
    )
    if "time" in columns:
        with located(f"{path}, column {columns['time']!r}"):
            values = values.with_columns(time=parse_times(text["time"], settings.time))
    values = values.with_columns(parse_behaviours(settings))
    own: dict[str, pl.Expr | str] = {"rating": "rating"} if "rating" in columns else {}
    if labels := settings.part_labels:
        part = pl.col("split").str.to_lowercase().replace_strict(labels, default=None)
        values, own = values.with_columns(part), own | {"split": "split"}
    _refuse_bad_values(source, settings, text, values)
    if settings.behaviour_kinds:
        own["behaviours"] = as_set(settings)
    if settings.domains and settings.domains.by == "file":
        values = values.with_columns(domain=pl.lit(path.name))
    rest = {role: role if role in values else pl.lit(None, kind) for role, kind in _TYPES.items()}
    events = values.select(user_id="user", item_id="item", **rest, **own)
    return events.rename({"time": "timestamp"})


def as_number(text: pl.Expr) -> pl.Expr:
    """Null where it is no number. A comma may stand for the point."""
    return text.str.replace_many([",", "−"], [".", "-"]).cast(pl.Float64, strict=False)


def bounded_number(role: str, limit: int) -> pl.Expr:
    """A column of text as numbers, null where one cannot be read or is past ±`limit`."""
    number = as_number(pl.col(role))
    return pl.when(number.abs() <= limit).then(number)


def _expected(role: str, settings: DatasetSettings) -> str:
    kinds = settings.behaviour_kinds
    if role == "split":
        return f"one of {', '.join(settings.part_labels or ())} (or set split.labels)"
    if role == "behaviour" and kinds and kinds.is_complete:
        return f"one of {', '.join(kinds.named())} (or name it in the table `behaviours`)"
    return "0 or 1" if role.startswith(FLAG) else _EXPECTED[role]


def _refuse_bad_values(
    source: Source, settings: DatasetSettings, text: pl.DataFrame, values: pl.DataFrame
) -> None:
    columns = settings.read_columns()
    bad = {
        role: (
            values[role].is_null() & (text[role].is_not_null() | (role not in _MAY_BE_EMPTY))
        ).arg_true()
        for role in columns
    }
    first = sorted((row, role) for role, rows in bad.items() for row in rows.head(_SHOWN))[:_SHOWN]
    if not first:
        return
    places, total = source.locate([row for row, _ in first]), sum(map(len, bad.values()))
    lines = [f"{source.path} has {total:,} bad value{'s' * (total > 1)}:"]
    for row, role in first:
        cell = text[role][row]
        shown = "an empty cell" if cell is None else repr(cell[:80])
        where = places.get(row, f"row {row + 1}")
        expected = _expected(role, settings)
        lines.append(f"  {where}, column {columns[role]!r}: {shown} should be {expected}")
    if total > len(first):
        lines.append(f"  and {total - len(first):,} more")
    raise BadValuesError("\n".join([*lines, "Mend or remove these rows, then run again."]))
