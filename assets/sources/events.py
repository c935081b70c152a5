"""Reads all of a dataset's files into one table of events."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from ...models import NextstopError
from ..settings import DatasetSettings
from .behaviours import mark_targets, require_targets
from .columns import count_named
from .domains import ITEM, assign_domains, require_named, require_one_order
from .frames import repeated
from .numbers import DEGREES
from .rows import open_events, read_rows
from .source import Reject, Source
from .suspicions import about_file, about_twin_ids
from .tables import read_places
from .zones import with_local_hours

EVENT = ("user_id", *ITEM, "timestamp", "order")

_REJECTS = dict.fromkeys(Reject._fields, pl.String()) | {"line": pl.Int64()}


@dataclass(frozen=True)
class Read:
    """The outcome of reading a dataset's files.

    Attributes:
        events: The events in file order, without the `duplicates` and the `rejected` rows.
        rejects: One `Reject` for each bad value in the rejected rows.
        warnings: Messages about what was guessed or left out.
    """

    events: pl.DataFrame
    duplicates: int
    rejected: int
    rejects: pl.DataFrame
    warnings: list[str]


def duplicates(events: pl.DataFrame) -> pl.Series:
    """Which rows are exact copies of an earlier one."""
    return repeated(events, [*EVENT, *(c for c in ("behaviours", "split") if c in events)])


def read_events(
    files: list[Path],
    settings: DatasetSettings,
    places: Path | None = None,
    *,
    whole: bool = True,
    quoting: bool = True,
) -> Read:
    """Read `files`, and join the table of `places` to them.

    Files that are not the `whole` dataset, such as one user's history, may lack positions and some
    of the domains and behaviours. The caller must then apply `with_local_hours` itself. Without
    `quoting`, neither the rejects nor their warning hold the text of a bad row.
    """
    known = read_places(places, settings) if places else pl.DataFrame()
    columns = {role: name for role, name in settings.read_columns().items() if role not in known}
    parts, rejects, rejected, warnings = list[pl.DataFrame](), list[Reject](), 0, list[str]()
    lenient = settings.bad_rows == "reject"
    for path in files:
        source = open_events(path, settings, columns)
        roles = columns if whole else _less_absent_positions(source, columns)
        earlier, bad = sum(map(len, parts)) + rejected, list[Reject]()
        parts.append(read_rows(source, settings, roles, earlier, bad if lenient else None))
        rejects += sorted(bad, key=lambda reject: reject.line)
        rejected += len({reject.line for reject in bad})
        warnings += about_file(source, parts[-1])
    events = pl.concat(parts)
    del parts
    if not quoting:
        rejects = [reject._replace(value=None) for reject in rejects]
    if rejects:
        name, line, column, value, problem = rejects[0]
        text = repr((value or "")[:80]) if quoting else "the text"
        cell = text + (f" in {column!r}" if column else "")
        first = f"The first is line {line} of {name}, where {cell} {problem}."
        warnings.append(
            f"{rejected:,} bad row(s) are left out, and are in the view rejects. {first}"
        )
    if events.is_empty():
        cause = f"every row is bad. {first}" if rejects else "there are no rows below the header."
        raise NextstopError(f"{', '.join(map(str, files))}: {cause}")
    if whole and quoting:
        warnings += about_twin_ids(events)
    if places:
        events = _join_places(events, known, places, warnings)
    events = _mark(events, settings, whole)
    if whole and settings.hour_follows_position:
        events = with_local_hours(events)
    distinct = events.filter(~duplicates(events))
    table = pl.DataFrame(rejects, _REJECTS, orient="row")
    return Read(
        distinct, len(events) - len(distinct), rejected, table, list(dict.fromkeys(warnings))
    )


def _less_absent_positions(source: Source, columns: dict[str, str]) -> dict[str, str]:
    position = {role: name for role, name in columns.items() if role in DEGREES}
    absent = count_named(source.header, position.values()) < len(position)
    return {role: name for role, name in columns.items() if not (absent and role in position)}


def _join_places(
    events: pl.DataFrame, known: pl.DataFrame, path: Path, warnings: list[str]
) -> pl.DataFrame:
    ids = events["item_id"].unique().sort()
    if len(absent := ids.filter(~ids.is_in(known["id"].implode()))):
        lack = f"{path.name} lacks {len(absent):,} of {len(ids):,} items, such as {absent[0]!r}."
        if len(absent) == len(ids):
            raise NextstopError(f"{lack} Its own first id is {known['id'][0]!r}.")
        warnings.append(lack)
    rest = events.drop(known.drop("id").columns)
    joined = rest.join(known, left_on="item_id", right_on="id", how="left", maintain_order="left")
    return joined.select(events.columns)


def _mark(events: pl.DataFrame, settings: DatasetSettings, whole: bool) -> pl.DataFrame:
    """Fill in the events' `order`, `domain`, `is_target` and `has_target`."""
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
            require_targets(events, kinds, settings.columns)
    return events
