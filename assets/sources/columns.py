"""Finds the column that holds each role, such as the user, the item or the time."""

import re
from collections.abc import Collection, Iterable, Mapping

import polars as pl

from ...models import NextstopError
from .clock import parse_offsets, parse_zones
from .numbers import DEGREES
from .source import Source

# For each role, its usual names in falling order of trust, in lower case without punctuation.
_NAMES = {
    "user": [
        "user",
        "userid",
        "uid",
        "customerid customer memberid visitorid personid reviewerid username",
    ],
    "item": [
        "item",
        "itemid",
        "venueid poiid placeid locationid locid spotid businessid productid movieid articleid",
        "venue poi place location product iid asin",
    ],
    "time": [
        "utctime utctimestamp timeutc timestamputc utc utcdatetime",
        "timestamp datetime",
        "time",
        "checkintime eventtime createdat visitedat unixtime unixreviewtime epoch ts",
        "localtime",
        "date",
    ],
    "utc_offset": [
        "utcoffset timezoneoffset tzoffset timezoneoffsetinminutes utcoffsetminutes",
        "timezone tz tzname timezonename",
    ],
    "order": ["order position", "eventorder pos step seq"],
    "latitude": ["latitude", "lat"],
    "longitude": ["longitude", "lon lng long"],
    "category": [
        "category",
        "categoryname venuecategory venuecategoryname poicategory placecategory poicatname",
        "categoryid venuecategoryid poicatid",
    ],
    "domain": ["domain", "domainid domainname"],
    "behaviour": [
        "behaviour behavior",
        "behaviourtype behaviortype eventtype actiontype interactiontype",
        "action event",
    ],
    "split": ["split", "part set subset"],
    "rating": ["rating", "stars overall score"],
}
# Roles that are guessed only where the settings call for them.
_ON_REQUEST = ("domain", "behaviour", "split", "rating")
_CLOCK = r"(?i)\d\d?:\d\d[\d:.]* ?([ap]m)?"
_SMALL = r"\d{1,5}([.,]\d+)?"
_DATED = r"\d{1,4}([-/.])\d\d?\1\d{1,4}\b.*|\d{4}-\d\d-\d\dT.*|1\d{9}(\d{3})?"
_OTHERWISE = {
    "time": (
        " A log without times needs columns.order, row_order=true if its rows are in order, or "
        "split.method=random if they are in none."
    ),
    "domain": " Without a domain column, set domains.by to category or file.",
    "behaviour": " For 0/1 columns, set columns.behaviours to a list of them.",
}


def candidates(header: list[str]) -> dict[str, list[str]]:
    """For each role that the header seems to have, the columns with its most trusted name."""
    plain = {name: re.sub(r"[\W_]+", "", folded(name)) for name in header}
    found = {}
    for role, tiers in _NAMES.items():
        matches = ([name for name in plain if plain[name] in tier.split()] for tier in tiers)
        if best := next(filter(None, matches), None):
            found[role] = best
    return found


def guess_columns(
    source: Source,
    given: Mapping[str, str],
    *,
    row_order: bool = False,
    random_split: bool = False,
    wanted: Collection[str] = (),
) -> dict[str, str]:
    """Map each role to a column: the one `given`, or else a guess. A doubtful guess is an error.

    An order is guessed only where there is no time and no column of dates. A domain, behaviour,
    split or rating is guessed only if it is `wanted`. A log may lack both time and order if it has
    a `random_split`, or if no column is left that might hold one.
    """
    found = candidates([name for name in source.header if not count_named([name], given.values())])
    timed = "time" in found or "time" in given
    unwanted = {"time": row_order, "order": row_order or timed}
    unwanted |= {role: role not in wanted for role in _ON_REQUEST}
    columns = {r: n[0].strip() for r, n in found.items() if len(n) == 1 and not unwanted.get(r)}
    columns |= given
    _correct_time_guesses(source, columns, given)
    known = [*columns.values(), *found.get("split", ()), *found.get("rating", ())]
    spare = {folded(name) for name in source.header} - {"", *map(folded, known)}
    dated = any(_all_like(_DATED, source.examples(n)) for n in source.header if folded(n) in spare)
    ordered = row_order or "order" in given or ("order" in columns and not dated)
    timeless = ordered or not spare or (random_split and not timed)
    required = {"user": True, "item": True, "time": not timeless}
    required |= dict.fromkeys(wanted, True)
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
    return {role: columns[role] for role in (*_NAMES, *columns) if role in columns}


def _correct_time_guesses(
    source: Source, columns: dict[str, str], given: Mapping[str, str]
) -> None:
    """Correct `columns` in place, by what the cells of the time and offset columns look like.

    A guessed offset is dropped unless most cells are offsets or zones. A time of day is paired with
    the date column. Beside a date, a guessed time of small numbers is dropped as a likely duration.
    """
    if "utc_offset" in columns.keys() - given.keys():
        cells = pl.Series(source.examples(columns["utc_offset"]), dtype=pl.String)
        known = parse_offsets(cells).is_not_null() | parse_zones(cells).is_not_null()
        if "time" not in columns or 2 * known.sum() <= len(cells):
            del columns["utc_offset"]
    dates = [name for name in source.header if re.search("date|^day$", folded(name))]
    if len(dates) == 1 and "time" in columns and count_named(source.header, [columns["time"]]):
        name = source.header[column_numbers(source, {"time": columns["time"]})["time"]]
        if any(re.fullmatch(_CLOCK, cell) for cell in source.examples(name)):
            columns.setdefault("date", dates[0].strip())
        elif "time" not in given and name != dates[0] and _all_like(_SMALL, source.examples(name)):
            del columns["time"]


def _all_like(pattern: str, cells: list[str]) -> bool:
    return bool(cells) and all(re.fullmatch(pattern, cell) for cell in cells)


def count_named(header: list[str], names: Iterable[str]) -> int:
    """How many of `names` are columns of the header."""
    present = {folded(name) for name in header}
    return sum(folded(name) in present for name in names)


def column_numbers(source: Source, columns: Mapping[str, str]) -> dict[str, int]:
    """Map each role to its column's index in the header. A missing or repeated one is an error."""
    numbers = {}
    for role, wanted in columns.items():
        matches = [n for n, name in enumerate(source.header) if name == wanted]
        matches = matches or [
            n for n, name in enumerate(source.header) if folded(name) == folded(wanted)
        ]
        if len(matches) != 1:
            problem = f"has {len(matches)} columns named" if matches else "has no column"
            raise NextstopError(
                f"{source.file} {problem} {wanted!r}, which columns.{role} names. "
                f"{source.describe()} Expected: {', '.join(columns.values())}. "
                f"Mend the header, or change columns.{role} in the dataset's file."
            )
        numbers[role] = matches[0]
    return numbers


def folded(name: str) -> str:
    """Normalise a column's name: its letter case, its spacing, and RecBole's `:token` endings."""
    return re.sub(r"[\s_]+", "_", re.sub(r":(token|float)(_seq)?$", "", name.strip().casefold()))
