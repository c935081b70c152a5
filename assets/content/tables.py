"""A file of content as text: one row for each id."""

from pathlib import Path
from typing import Literal

import polars as pl

from ...models.errors import NextstopError
from ..reading.columns import candidates, column_numbers, count_named, folded
from ..reading.events import DEGREES, bounded_number
from ..reading.source import Source
from ..settings.dataset import DatasetSettings
from ..settings.sections import Content

Side = Literal["item", "user"]
SIDES: tuple[Side, ...] = ("item", "user")
PLACE = ("latitude", "longitude", "category")

_MOST_COLUMNS = 200


def read_table(path: Path, side: Side, settings: DatasetSettings) -> pl.DataFrame:
    """`id`, then the other columns under their names in lower case.

    Those that hold an item's position or category are called as in `PLACE`.
    """
    given = getattr(settings.content or Content(), f"{side}_id")
    names = [given] if given else [getattr(settings.columns, side), "id"]

    def id_columns(header: list[str]) -> list[str]:
        named = [name for name in names if count_named(header, {side: name})]
        return named if named or given else candidates(header).get(side, [])

    source = Source.open(path, settings.encoding, lambda header: bool(id_columns(header)))
    if not (ids := id_columns(source.header)):
        raise NextstopError(
            f"{path}: it is not clear which column holds the {side}'s id. {source.describe()} "
            f"Call it {names[0]!r}, or name it with content.{side}_id."
        )
    if len(source.header) > _MOST_COLUMNS:
        raise NextstopError(
            f"{path} has {len(source.header):,} columns, past the limit of {_MOST_COLUMNS}. Join "
            "0/1 columns into one of tags, such as a|b."
        )
    roles = {"id": ids[0]} | (_place_columns(source, settings) if side == "item" else {})
    numbers = column_numbers(source, roles)
    rest = (name for n, name in enumerate(source.header) if n not in numbers.values())
    others = {folded(name): name for name in rest if name.strip() and folded(name) not in roles}
    table = source.cells(numbers | column_numbers(source, others))
    _require_one_row_each(source, table, side)
    return _with_degrees(source, table).unique(maintain_order=True)


def _place_columns(source: Source, settings: DatasetSettings) -> dict[str, str]:
    guessed = {role: names[0] for role, names in candidates(source.header).items()}
    own = {r: n for r, n in settings.columns.named().items() if count_named(source.header, {r: n})}
    found = {role: name for role, name in (guessed | own).items() if role in PLACE}
    return (
        found if DEGREES.keys() <= found.keys() else {r: found[r] for r in found if r == PLACE[2]}
    )


def _with_degrees(source: Source, table: pl.DataFrame) -> pl.DataFrame:
    for role, limit in DEGREES.items() if set(DEGREES) <= set(table.columns) else ():
        degrees = table.select(bounded_number(role, limit)).to_series()
        if len(bad := (degrees.is_null() & table[role].is_not_null()).arg_true()):
            raise NextstopError(
                f"{source.path}, {source.locate([bad[0]]).get(bad[0])}: the {role} "
                f"{table[role][bad[0]][:80]!r} should be a number from -{limit} to {limit}."
            )
        table = table.with_columns(degrees.alias(role))
    return table


def _require_one_row_each(source: Source, table: pl.DataFrame, side: Side) -> None:
    if table.is_empty():
        raise NextstopError(f"{source.path}: there are no rows below the header.")
    differs = table.to_struct().is_first_distinct() & ~table["id"].is_first_distinct()
    if len(bad := (differs | table["id"].is_null()).arg_true()):
        name, where = table["id"][bad[0]], source.locate([bad[0]]).get(bad[0])
        problem = f"the {side} {name!r} has an earlier row" if name else "the id is empty"
        raise NextstopError(
            f"{source.path}, {where}: {problem}. Give each {side} one row, with any tags in one "
            "cell, such as a|b."
        )
