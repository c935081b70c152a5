"""Reads all of a dataset's files into one table of events."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Generic, TypeVar

import polars as pl

from ...models import NextstopError
from ..settings import DatasetSettings
from .batches import Step, in_batches, repeated_rows, row_counts, scan, write_batches
from .behaviours import distinct_sets, mark_targets, require_targets
from .domains import ITEM, domain_assigner, require_named, require_one_order
from .frames import repeated
from .limits import require_rows
from .parquet import declared_rows
from .parsed import Parsed, Parser
from .suspicions import about_twin_ids
from .tables import read_places
from .zones import usual_positions, with_local_hours

EVENT = ("user_id", *ITEM, "timestamp", "order")

Table = TypeVar("Table", pl.DataFrame, pl.LazyFrame)


@dataclass(frozen=True)
class Read(Generic[Table]):
    """The outcome of reading a dataset's files.

    Attributes:
        events: The events in file order, without the `duplicates` and the `rejected` rows.
        rejects: One `Reject` for each bad value in the rejected rows.
        warnings: Messages about what was guessed or left out.
    """

    events: Table
    duplicates: int
    rejected: int
    rejects: pl.DataFrame
    warnings: list[str]


def duplicates(events: pl.DataFrame) -> pl.Series:
    """Which rows are exact copies of an earlier one."""
    return repeated(events, _identity(events.lazy()))


def duplicate_rows(events: pl.LazyFrame) -> pl.Series:
    """The row numbers of the `duplicates`, in a table of any size."""
    return repeated_rows(events, _identity(events))


def _identity(events: pl.LazyFrame) -> list[str]:
    return [*EVENT, *(name for name in ("behaviours", "split") if name in events.collect_schema())]


def read_events(
    files: list[Path], settings: DatasetSettings, places: Path | None = None, *, whole: bool = True
) -> Read[pl.DataFrame]:
    """Like `store_events`, but into memory."""
    with TemporaryDirectory() as folder:
        parser = Parser(settings, Path(folder), whole)
        read = store_events(files, parser, places, Path(folder, "events.parquet"))
        events = read.events.collect()
    return Read(events, read.duplicates, read.rejected, read.rejects, read.warnings)


def store_events(
    files: list[Path], parser: Parser, places: Path | None, target: Path
) -> Read[pl.LazyFrame]:
    """Read `files`, join the table of `places` to them, and write the events to the file `target`.

    Files that are not the whole dataset, such as one user's history, may lack positions and some
    of the domains and behaviours. The caller must then apply `with_local_hours` itself.
    """
    settings, whole = parser.settings, parser.whole
    known = read_places(places, settings) if places else pl.DataFrame()
    columns = {role: name for role, name in settings.read_columns().items() if role not in known}
    parts = _parse_all(files, parser, columns)
    rejected, rejects = sum(p.rejected for p in parts), scan([p.rejects for p in parts]).collect()
    warnings = [warning for part in parts for warning in part.warnings]
    first = _first_reject(rejects, quoting=not parser.without_forgotten)
    if rejected:
        warnings.append(
            f"{rejected:,} bad row(s) are left out, and are in the view rejects. {first}"
        )
    if not any(part.rows for part in parts):
        cause = f"every row is bad. {first}" if rejected else "there are no rows below the header."
        raise NextstopError(f"{', '.join(map(str, files))}: {cause}")
    rows = scan([part.events for part in parts])
    if whole and not parser.without_forgotten:
        warnings += about_twin_ids(rows)
    if places:
        warnings += _require_places(rows, known, places)
    complete = _completion(rows, settings, known, whole)
    copies = duplicate_rows(complete(rows))
    events = write_batches(target, _distinct_events(rows, complete, copies, parser))
    return Read(events, len(copies), rejected, rejects, list(dict.fromkeys(warnings)))


def _parse_all(files: list[Path], parser: Parser, columns: dict[str, str]) -> list[Parsed]:
    parts, declared, good, bad = list[Parsed](), 0, 0, 0
    for path in files:  # Parquet files say how many rows they have, so too many are refused at once
        require_rows(declared := declared + declared_rows(path), path, parser.settings)
    for path in files:
        parts.append(part := parser.parse(path, columns, good))
        good, bad = good + part.rows, bad + part.rejected
        require_rows(good + bad, path, parser.settings)
    return parts


def _first_reject(rejects: pl.DataFrame, *, quoting: bool) -> str:
    if rejects.is_empty():
        return ""
    name, line, column, value, problem = rejects.row(0)
    text = repr((value or "")[:80]) if quoting else "the text"
    cell = text + (f" in {column!r}" if column else "")
    return f"The first is line {line} of {name}, where {cell} {problem}."


def _require_places(rows: pl.LazyFrame, known: pl.DataFrame, path: Path) -> list[str]:
    """Refuse a table of places that has none of the items, and warn if it lacks some."""
    ids = row_counts(in_batches(rows.select("item_id"))).to_series().sort()
    if not len(absent := ids.filter(~ids.is_in(known["id"].implode()))):
        return []
    lack = f"{path.name} lacks {len(absent):,} of {len(ids):,} items, such as {absent[0]!r}."
    if len(absent) == len(ids):
        raise NextstopError(f"{lack} Its own first id is {known['id'][0]!r}.")
    return [lack]


def _completion(
    rows: pl.LazyFrame, settings: DatasetSettings, places: pl.DataFrame, whole: bool
) -> Step:
    """What gives any batch of `rows` its places and domains, once all of them have been checked."""
    columns, domains = rows.collect_schema().names(), settings.domains

    def with_places(batch: pl.LazyFrame) -> pl.LazyFrame:
        if places.is_empty():
            return batch
        known, rest = places.lazy().rename({"id": "item_id"}), batch.drop(places.drop("id").columns)
        return rest.join(known, "item_id", "left", maintain_order="left").select(columns)

    if whole and domains:
        require_named(with_places(rows), domains)
    with_domains = domain_assigner(with_places(rows), settings)
    if whole and domains and not settings.columns.time:
        require_one_order(with_domains(with_places(rows)))
    if kinds := settings.behaviour_kinds:
        sets = mark_targets(distinct_sets(rows), kinds)
        if whole:
            require_targets(sets, kinds, settings.columns)
    return lambda batch: with_domains(with_places(batch))


def _distinct_events(
    rows: pl.LazyFrame, complete: Step, copies: pl.Series, parser: Parser
) -> Iterator[pl.DataFrame]:
    """The finished events in batches, without the rows whose numbers are among `copies`."""
    settings, start = parser.settings, 0
    follows_position = parser.whole and settings.hour_follows_position
    usual = usual_positions(complete(rows)) if follows_position else None
    for batch in in_batches(rows):
        low, high = copies.search_sorted(start), copies.search_sorted(start + len(batch))
        stays = pl.repeat(True, len(batch), eager=True).scatter(copies[low:high] - start, False)
        events, start = complete(batch.filter(stays).lazy()).collect(), start + len(batch)
        if kinds := settings.behaviour_kinds:
            events = mark_targets(events, kinds)
        yield events if usual is None else with_local_hours(events, usual)
