"""Reads a table of content or of places, which has one row for each item or user."""

from pathlib import Path
from typing import Literal

import polars as pl

from ...models import NextstopError
from ..settings import ContentSettings, DatasetSettings
from .columns import candidates, column_numbers, count_named, folded
from .file import File
from .formats import open_source
from .numbers import DEGREES, bounded_number, unless_missing
from .points import is_point_column, split_points
from .source import Source

Side = Literal["item", "user"]
SIDES: tuple[Side, ...] = ("item", "user")
PLACE = ("latitude", "longitude", "category")
WHICH_PLACES = "Choose the table of places with --set places_member=NAME"

_MOST_COLUMNS = 200


def read_table(path: Path, side: Side, settings: DatasetSettings) -> pl.DataFrame:
    """Read a table of content: `id`, then the other columns under their normalised names.

    The columns of an item's position and category get the names in `PLACE`.
    """
    content = settings.content or ContentSettings()
    source, id_column = _open(path, side, settings, getattr(content, f"{side}_id"))
    roles = {"id": id_column} | (_place_columns(source, settings) if side == "item" else {})
    if (width := len(source.header) - len(source.nested)) > _MOST_COLUMNS:
        raise NextstopError(
            f"{path} has {width:,} columns, past the limit of {_MOST_COLUMNS}. Join "
            "0/1 columns into one of tags, such as a|b."
        )
    numbers = column_numbers(source, roles)
    rest = (name for n, name in enumerate(source.header) if n not in numbers.values())
    named = (name for name in rest if name.strip() and name not in source.nested)
    others = {folded(name): name for name in named if folded(name) not in roles}
    return _rows(source, numbers | column_numbers(source, others), side)


def read_places(path: Path, settings: DatasetSettings) -> pl.DataFrame:
    """Read `id`, and those columns of `PLACE` that the settings name and this table has."""
    source, id_column = _open(path, "item", settings, None)
    if not (named := _named_place_columns(source, settings)):
        raise NextstopError(
            f"{path} has no column that columns.latitude, .longitude or .category names. "
            f"{source.describe()}"
        )
    return _rows(source, column_numbers(source, {"id": id_column} | named), "item")


def _rows(source: Source, numbers: dict[str, int], side: Side) -> pl.DataFrame:
    table = source.cells(numbers)
    _require_one_row_each(source, table, side)
    if is_point_column(names := {role: source.header[n] for role, n in numbers.items()}):
        table = table.with_columns(*split_points(table["latitude"], names["latitude"]))
    return _with_degrees(source, table).unique(maintain_order=True)


def _open(
    path: Path, side: Side, settings: DatasetSettings, given: str | None
) -> tuple[Source, str]:
    """Open the table, and find its column of ids unless that is `given`."""
    names = [given] if given else [getattr(settings.columns, side), "id"]
    names = [name for name in names if given or not name.isdigit()]

    def id_columns(header: list[str]) -> list[str]:
        named = [name for name in names if count_named(header, [name])]
        return named if named or given else candidates(header).get(side, [])

    is_places = side == "item" and path.name == Path(settings.places or "").name
    remedy = WHICH_PLACES if is_places else f"Give the table of {side}s a file of its own"
    member = settings.places_member if is_places else None
    file = File(path, settings.encoding, member, remedy, settings.quotes)
    source = open_source(file, lambda header: bool(id_columns(header)))
    if not (ids := id_columns(source.header)):
        raise NextstopError(
            f"{path}: it is not clear which column holds the {side}'s id. {source.describe()} "
            f"Call it {names[0]!r}, or name it with content.{side}_id."
        )
    return source, ids[0]


def _named_place_columns(source: Source, settings: DatasetSettings) -> dict[str, str]:
    named = settings.columns.named().items()
    return {role: c for role, c in named if role in PLACE and count_named(source.header, [c])}


def _place_columns(source: Source, settings: DatasetSettings) -> dict[str, str]:
    found = {role: names[0] for role, names in candidates(source.header).items()}
    found |= _named_place_columns(source, settings)
    usable = PLACE if DEGREES.keys() <= found.keys() else ("category",)
    return {role: name for role, name in found.items() if role in usable}


def _with_degrees(source: Source, table: pl.DataFrame) -> pl.DataFrame:
    for role, limit in DEGREES.items() if set(DEGREES) <= set(table.columns) else ():
        table = table.with_columns(unless_missing(role))
        degrees = table.select(bounded_number(table[role], limit)).to_series()
        if len(bad := (degrees.is_null() & table[role].is_not_null()).arg_true()):
            raise NextstopError(
                f"{source.where(bad[0])}: the {role} "
                f"{table[role][bad[0]][:80]!r} should be a number from -{limit} to {limit}."
            )
        table = table.with_columns(degrees.alias(role))
    return table


def _require_one_row_each(source: Source, table: pl.DataFrame, side: Side) -> None:
    if table.is_empty():
        raise NextstopError(f"{source.file}: there are no rows below the header.")
    differs = table.to_struct().is_first_distinct() & ~table["id"].is_first_distinct()
    if len(bad := (differs | table["id"].is_null()).arg_true()):
        name = table["id"][bad[0]]
        problem = f"the {side} {name!r} has an earlier row" if name else "the id is empty"
        raise NextstopError(
            f"{source.where(bad[0])}: {problem}. Give each {side} one row, with any tags in one "
            "cell, such as a|b."
        )
