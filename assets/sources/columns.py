"""Which column holds what."""

import re
from collections.abc import Collection, Mapping

import polars as pl

from ...models import NextstopError
from .clock import parse_offsets, parse_zones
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
    """Role → the columns that have its most trusted name."""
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
    dealt: bool = False,
    wanted: Collection[str] = (),
) -> dict[str, str]:
    """Role → column: those `given`, and a guess for each other role. Doubt is an error.

    An order is guessed only where there is no time, and a domain, behaviour, split or rating only
    where it is `wanted`. A log may have neither time nor order if its split is `dealt` at random,
    or if no column is left that might hold one. An order is not guessed beside a column of dates.
    """
    found = candidates([name for name in source.header if not count_named([name], given)])
    timed = "time" in found or "time" in given
    unwanted = {"time": row_order, "order": row_order or timed}
    unwanted |= {role: role not in wanted for role in _ON_REQUEST}
    columns = {r: n[0].strip() for r, n in found.items() if len(n) == 1 and not unwanted.get(r)}
    columns |= given
    columns = _with_clock(source, columns, given)
    known = [*columns.values(), *found.get("split", ()), *found.get("rating", ())]
    spare = {folded(name) for name in source.header} - {"", *map(folded, known)}
    dated = any(_all_like(_DATED, source.examples(n)) for n in source.header if folded(n) in spare)
    ordered = row_order or "order" in given or ("order" in columns and not dated)
    timeless = ordered or not spare or (dealt and not timed)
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
    if not {"latitude", "longitude"} <= columns.keys():
        columns = {
            r: n for r, n in columns.items() if r in given or r not in ("latitude", "longitude")
        }
    return {role: columns[role] for role in (*_NAMES, *columns) if role in columns}


def _with_clock(
    source: Source, columns: dict[str, str], given: Mapping[str, str]
) -> dict[str, str]:
    """A time of day gets its date, and a guessed offset must look like one.

    Beside a date, a time of small numbers may be a duration, and is not guessed.
    """
    columns = dict(columns)
    if "utc_offset" in columns.keys() - given.keys():
        cells = pl.Series(source.examples(columns["utc_offset"]), dtype=pl.String)
        known = parse_offsets(cells).is_not_null() | parse_zones(cells).is_not_null()
        if "time" not in columns or 2 * known.sum() <= len(cells):
            del columns["utc_offset"]
    dates = [name for name in source.header if re.search("date|^day$", folded(name))]
    if len(dates) == 1 and count_named(source.header, {"time": columns.get("time", "\n")}):
        name = source.header[column_numbers(source, {"time": columns["time"]})["time"]]
        if any(re.fullmatch(_CLOCK, cell) for cell in source.examples(name)):
            columns.setdefault("date", dates[0].strip())
        elif "time" not in given and name != dates[0] and _all_like(_SMALL, source.examples(name)):
            del columns["time"]
    return columns


def _all_like(pattern: str, cells: list[str]) -> bool:
    return bool(cells) and all(re.fullmatch(pattern, cell) for cell in cells)


def count_named(header: list[str], columns: Mapping[str, str]) -> int:
    """How many of `columns` the header has."""
    names = {folded(name) for name in header}
    return sum(folded(name) in names for name in columns.values())


def column_numbers(source: Source, columns: Mapping[str, str]) -> dict[str, int]:
    """Role → the place of its column in the header."""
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
    """Without what does not matter: letter case, spacing, and RecBole's `:token` and `:float`."""
    return re.sub(r"[\s_]+", "_", re.sub(r":(token|float)(_seq)?$", "", name.strip().casefold()))
