"""Guesses a new dataset's settings from its files: their layout and their columns."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

import polars as pl

from ...models import NextstopError, SettingError
from ..settings import RANDOM_SPLITS, DatasetSettings, PartLabels, Time, validate
from .behaviours import refuse_misspelt
from .column_guesses import guess_columns, guess_position
from .columns import candidates, column_numbers, count_named
from .file import File
from .formats import is_delimited, open_source
from .lists import label_of, looks_listed
from .paths import find_files
from .rows import open_events
from .source import Source
from .tables import PLACE, WHICH_PLACES
from .times import day_comes_first, is_ambiguous

Table = dict[str, Any]

_CELLS = {
    "time": r"\d{4}-\d\d-\d\d[T ]\d\d:.*|\w{3} \w{3} \d\d \d\d:.* \d{4}|\d{8,13}(\.0)?",
    "latitude": r"[-−]?\d{1,2}([.,]\d+)?([eE][+-]?\d+)?",
    "longitude": r"[-−]?\d{1,3}([.,]\d+)?([eE][+-]?\d+)?",
    "utc_offset": r"-?\d{1,3}",
    "rating": r"(\d|10)([.,]\d)?",
}
_OPENING = ("files", "encoding", "member", "layout", "quotes", "places_member")
# Published files without a header: Foursquare's, SNAP's, and MovieLens's and Amazon's.
_HEADERLESS = (
    ("user", "item", "", "category", "latitude", "longitude", "utc_offset", "time"),
    ("user", "time", "latitude", "longitude", "item"),
    ("user", "item", "rating", "time"),
)


def guess_settings(table: Table, root: Path) -> Table:
    """Complete a table of settings from the `files` that it names. Given settings are kept."""
    for name in ("columns", "split", "filter", "domains", "time"):
        if not isinstance(table.get(name, {}), dict):
            raise SettingError(f"{name} is a table: set its keys, as in {name}.KEY=VALUE.")
    opening = {key: table[key] for key in _OPENING if key in table}
    settings = validate(DatasetSettings, opening | {"columns": {"user": "u", "item": "i"}})
    paths = find_files(settings.files, root)
    files = [File(p, settings.encoding, settings.member, quotes=settings.quotes) for p in paths]
    if len(files) == 1 and not table.keys() & {"places", "layout"}:
        table = _events_and_places(files[0], table) | table
        files = [replace(files[0], member=str(table["member"]) if "member" in table else None)]
    if table["layout"] == "lists" if "layout" in table else looks_listed(files[0]):
        return _as_lists(table, paths)
    if "places" not in table and (places := _places_among(files, table)):
        files.remove(places)
        table = table | {"files": [f for f in table["files"] if f != str(places.path)]}
        table["places"] = str(places.path)
    return _as_table(table, files[0], root)


def with_date_order(settings: DatasetSettings, paths: list[Path]) -> DatasetSettings:
    """Set `time.day_first` from these files, for later ones whose dates are all ambiguous."""
    name, time = settings.columns.date or settings.columns.time, settings.time
    if not name or settings.columns.month or time.format or time.day_first is not None:
        return settings
    dates = [pl.Series(dtype=pl.String)]
    for path in paths:
        source = open_events(path, settings, settings.read_columns())
        column = column_numbers(source, {"date" if settings.columns.date else "time": name})
        sample = pl.Series(source.examples(source.header[max(column.values())]), dtype=pl.String)
        if is_ambiguous(sample).any():
            dates.append(source.cells(column, rejects=[]).to_series().unique())
    return replace(settings, time=replace(time, day_first=day_comes_first(pl.concat(dates))))


def require_known_behaviours(settings: DatasetSettings, paths: list[Path]) -> None:
    """Refuse a misspelt behaviour as such, before the rows that spell it rightly count as bad."""
    kinds, name = settings.behaviours, settings.columns.behaviour
    if kinds and name and (kinds.ignore or kinds.is_complete):
        found = set[str]()
        for source in (open_events(path, settings, settings.read_columns()) for path in paths):
            for cells in source.batches(column_numbers(source, {"behaviour": name}), rejects=[]):
                found.update(cells.to_series().drop_nulls().unique().str.to_lowercase())
        refuse_misspelt(kinds, found)


def _as_lists(table: Table, paths: list[Path]) -> Table:
    """Settings for files of lists. Files named like train and test give the split, unfiltered."""
    found: Table = {"layout": "lists", "columns": {"user": "user", "item": "item"}}
    split, labels = table.get("split", {}), PartLabels().parts()
    parted = {"train", "test"} <= {labels.get(label_of(path, labels) or "") for path in paths}
    if split.get("method", "column" if parted else None) != "column":
        return table | found
    found["columns"]["split"] = "file"
    rules = {"filter": {"core": 0} | table.get("filter", {}), "split": split | {"method": "column"}}
    return table | found | rules


def _as_table(table: Table, file: File, root: Path) -> Table:
    """Settings for a table with one row for each event: its columns, and if it has a header."""
    given = {role: str(column) for role, column in table.get("columns", {}).items()}
    flags = {"behaviours": table["columns"]["behaviours"]} if given.pop("behaviours", 0) else {}
    source = _headed(file, given)
    if _lacks_header(source, table, given):
        numbered = open_source(file, None)
        published = _published(numbered)
        if "layout" in table or published or "user" in given:
            usual = {role: n for role, n in published.items() if n not in given.values()}
            source, table, given = numbered, table | {"layout": "headerless"}, usual | given
    if isinstance(table.get("places"), str):
        member = str(table["places_member"]) if "places_member" in table else None
        other = replace(file, path=root / table["places"], member=member, if_several=WHICH_PLACES)
        given = _place_columns(_headed(other, given)) | given
    method = table.get("split", {}).get("method")
    needs = {
        "domain": "domains" in table and table["domains"].get("by", "column") == "column",
        "behaviour": "behaviours" in table and not flags,
        "split": method == "column",
        "rating": "min_rating" in table.get("filter", {}),
    }
    wanted, row_order = [role for role in needs if needs[role]], table.get("row_order") is True
    time, at_random = validate(Time, table.get("time", {}), "time"), method in RANDOM_SPLITS
    found = guess_columns(
        source, given, time, row_order=row_order, random_split=at_random, wanted=wanted
    )
    return table | {"columns": found | flags}


def _headed(file: File, given: dict[str, str]) -> Source:
    names = [name for name in given.values() if not name.isdigit()]
    return open_source(file, lambda header: len(candidates(header)) + count_named(header, names))


def _lacks_header(source: Source, table: Table, given: dict[str, str]) -> bool:
    if "layout" in table:
        return bool(table["layout"] == "headerless")
    named = any(role in candidates(source.header) for role in ("user", "item"))
    return is_delimited(source.file) and not named and all(map(str.isdigit, given.values()))


def _published(source: Source) -> dict[str, str]:
    """Map roles to column numbers, if the first row and half of all fit one of `_HEADERLESS`."""

    def fits(row: list[str], roles: tuple[str, ...]) -> bool:
        cells = zip(roles, row, strict=False)
        shaped = (re.fullmatch(_CELLS.get(role, ".*"), cell.strip()) for role, cell in cells)
        return len(source.header) == len(roles) <= len(row) and all(shaped)

    for roles in _HEADERLESS:
        fitting = [fits(row, roles) for row in source.sample]
        if any(fitting[:1]) and 2 * sum(fitting) >= len(fitting):
            return {role: str(number) for number, role in enumerate(roles, 1) if role}
    return {}


def _place_columns(source: Source) -> dict[str, str]:
    found = candidates(source.header)
    named = {role: found[role][0].strip() for role in PLACE if role in found}
    return named | guess_position(source, {})


def _describes_places(source: Source) -> bool:
    return bool(_place_columns(source)) and not candidates(source.header).keys() & {"user", "time"}


def _places_among(files: list[File], table: Table) -> File | None:
    """The one of several named files that describes places, and has no user and no time."""
    named = [file for file in files if str(file.path) in table["files"]] if files[1:] else []
    found = [file for file in named if _describes_places(_headed(file, {}))]
    return found[0] if len(found) == 1 else None


def _events_and_places(file: File, table: Table) -> Table:
    """Settings for a workbook or a zip that holds two tables: the events, and their places."""
    if "places_member" in table:
        return {"places": str(file.path)}
    if "member" in table or len(members := file.members()) != 2:
        return {}
    for events, places in permutations(members):
        with suppress(NextstopError):  # the other member may be anything
            if _describes_places(_headed(replace(file, member=places), {})):
                return {"member": events, "places": str(file.path), "places_member": places}
    return {}
