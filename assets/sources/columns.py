"""The usual names of each role's column, such as the user's, and how names are compared."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ...models import NextstopError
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
        "trackid songid videoid bookid gameid sku skuid",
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
ROLES = tuple(_NAMES)
# An inner key of nested data, such as `venue.location.lat`, may be known by its last part alone.
_BY_LAST_PART = ("latitude", "longitude")


def named_like(header: Sequence[str]) -> dict[str, list[list[str]]]:
    """For each role, the columns whose names suggest it, in groups from the most trusted down."""
    whole = {name: _letters(name) for name in header}
    last = whole | {n: _letters(n.rpartition(".")[2]) or whole[n] for n in header if "." in n}
    found = {}
    for role, tiers in _NAMES.items():
        plain = last if role in _BY_LAST_PART else whole
        groups = (
            [name for name in plain if plain[name] in usual] for usual in map(str.split, tiers)
        )
        found[role] = list(filter(None, groups))
    return found


def candidates(header: Sequence[str]) -> dict[str, list[str]]:
    """For each role that the header seems to have, the columns with its most trusted name."""
    return {role: groups[0] for role, groups in named_like(header).items() if groups}


def _letters(name: str) -> str:
    return re.sub(r"[\W_]+", "", folded(name))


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
