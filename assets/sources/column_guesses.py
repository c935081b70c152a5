"""Guesses the column of each role, and asks where it is in doubt."""

from collections.abc import Collection, Mapping

import polars as pl

from ...models import NextstopError
from ..settings import Time
from .clock import parse_offsets, parse_zones
from .columns import ROLES, candidates, count_named, folded
from .numbers import DEGREES
from .points import point_column
from .source import Source
from .time_guesses import completed, guess_time

# Roles that are guessed only where the settings call for them.
_ON_REQUEST = ("domain", "behaviour", "split", "rating")
_OTHERWISE = {
    "time": (
        " A log without times needs columns.order, row_order=true if its rows are in order, or "
        "split.method=random if they are in none."
    ),
    "domain": " Without a domain column, set domains.by to category or file.",
    "behaviour": " For 0/1 columns, set columns.behaviours to a list of them.",
}


def guess_columns(
    source: Source,
    given: Mapping[str, str],
    time: Time,
    *,
    row_order: bool = False,
    random_split: bool = False,
    wanted: Collection[str] = (),
) -> dict[str, str]:
    """Map each role to a column: the one `given`, or else a guess. A doubtful guess is an error.

    An order is guessed only where there is no time. A domain, behaviour, split or rating is guessed
    only if it is `wanted`. A log may lack both time and order if it has a `random_split`, or if no
    column is left that might hold one.
    """
    given = guess_position(source, given) | dict(given)
    found = candidates(_other_than(source, given.values()))
    guessed = found.keys() - {"time", "order"} - (set(_ON_REQUEST) - set(wanted))
    columns = {r: _inner_id(source, found[r][0].strip()) for r in guessed if len(found[r]) == 1}
    columns |= given
    known = [*columns.values(), *found.get("split", ()), *found.get("rating", ())]
    spare = [name for name in _other_than(source, known) if name.strip()]
    times: dict[str, str] | None = {}
    if "time" in given:
        times = completed(source, given["time"])
    elif not row_order:
        unnamed_too = "time" in found or not (random_split or "order" in given)
        times = guess_time(source, spare, time, unnamed_too=unnamed_too)
        if times == {} and len(found.get("order", ())) == 1:
            times = {"order": found["order"][0].strip()}
    columns = (times or {}) | columns
    if "utc_offset" in columns.keys() - given.keys() and not _has_offsets(source, columns):
        del columns["utc_offset"]
    ordered = row_order or "order" in columns
    timeless = ordered or not spare or (random_split and "time" not in found)
    required = {"user": True, "item": True, "time": not timeless} | dict.fromkeys(wanted, True)
    if missing := [role for role, must in required.items() if must and role not in columns]:
        remedy = " ".join(f"--set columns.{role}=NAME" for role in missing)
        otherwise = "".join(_OTHERWISE.get(role, "") for role in missing)
        raise NextstopError(
            f"{source.file}: it is not clear which column holds the {' and the '.join(missing)}. "
            f"{source.describe()} Name the column with {remedy}, or by its number from 1 in a "
            f"file without a header.{otherwise}"
        )
    if not DEGREES.keys() <= columns.keys():  # half a position is of no use
        for role in DEGREES.keys() - given.keys():
            columns.pop(role, None)
    return {role: columns[role] for role in (*ROLES, *columns) if role in columns}


def guess_position(source: Source, given: Mapping[str, str]) -> dict[str, str]:
    """Latitude and longitude both name a column of points, if no other columns hold them."""
    if DEGREES.keys() & given.keys() or DEGREES.keys() <= candidates(source.header).keys():
        return {}
    name = point_column(source)
    return dict.fromkeys(DEGREES, name) if name and not count_named([name], given.values()) else {}


def _other_than(source: Source, names: Collection[str]) -> list[str]:
    taken = set(map(folded, names))
    return [name for name in source.header if folded(name) not in taken]


def _inner_id(source: Source, name: str) -> str:
    """An object such as a user is known by its `id`, if it has one."""
    return f"{name}.id" if f"{name}.id" in source.nested else name


def _has_offsets(source: Source, columns: Mapping[str, str]) -> bool:
    """Whether there are times, and most cells of the guessed column are offsets or zones."""
    cells = pl.Series(source.examples(columns["utc_offset"]), dtype=pl.String)
    known = parse_offsets(cells).is_not_null() | parse_zones(cells).is_not_null()
    return "time" in columns and 2 * known.sum() > len(cells)
