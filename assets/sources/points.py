"""Reads positions that stand in one column, as PostGIS, GeoJSON and spreadsheets write them."""

import re
from collections.abc import Mapping

import polars as pl

from .numbers import DEGREES
from .source import Source

_NUMBER = r"([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"
_DECIMAL = r"([-+]?\d{1,3}\.\d+)"
# The standards behind these three spellings put the longitude first.
_WELL_KNOWN_TEXT = rf"(?i)^(?:SRID=\d+;)?POINT\s?Z?M?\s?\(\s*{_NUMBER}\s+{_NUMBER}[^)]*\)$"
_GEOJSON = rf"""^\{{.*["']coordinates["']: *\[ *'?{_NUMBER}'?, *'?{_NUMBER}[^\[]*\}}$"""
_WELL_KNOWN_BINARY = (
    r"^(?:0101000000|0101000020[[:xdigit:]]{8})([[:xdigit:]]{16})([[:xdigit:]]{16})$"
)
_PAIR = rf"^[(\[]? *{_NUMBER}(?: *[;|] *|, +| +){_NUMBER} *[)\]]?$"
_TIGHT_PAIR = rf"^[(\[]?{_DECIMAL},{_DECIMAL}[)\]]?$"  # 40,5 is one number with a decimal comma
_LONGITUDE_FIRST = r"(?i)l(on|ng).{0,20}lat"
_LATITUDE_FIRST = r"(?i)lat.{0,20}l(on|ng)"
_SAYS_POSITION = r"(?i)coord|geo|gps|point|position|location|lat.{0,20}l(on|ng)|l(on|ng).{0,20}lat"


def is_point_column(columns: Mapping[str, str]) -> bool:
    """Whether latitude and longitude name the same column, which then holds both."""
    return "latitude" in columns and columns["latitude"] == columns.get("longitude")


def split_points(cells: pl.Series, name: str) -> pl.DataFrame:
    """The text of each cell's `latitude` and `longitude`. A cell that is no point stays whole."""
    cell = pl.when(~pl.first().str.contains(r"(?i)POINT EMPTY$")).then(pl.first())

    def number(role: str) -> pl.Expr:
        standard = 1 if role == "longitude" else 2
        plain = standard if re.search(_LONGITUDE_FIRST, name) else 3 - standard
        binary = cell.str.extract(_WELL_KNOWN_BINARY, standard).str.decode("hex")
        return pl.coalesce(
            *(cell.str.extract(each, standard) for each in (_WELL_KNOWN_TEXT, _GEOJSON)),
            binary.bin.reinterpret(dtype=pl.Float64).cast(pl.String),
            *(cell.str.extract(each, plain) for each in (_PAIR, _TIGHT_PAIR)),
            cell,
        )

    return cells.to_frame().select(**{role: number(role) for role in DEGREES})


def point_column(source: Source) -> str | None:
    """The one column of points, if there is one. Plain pairs count only under a telling name."""
    found = []
    for name in dict.fromkeys(map(str.strip, source.header)):
        cells = pl.Series(source.examples(name), dtype=pl.String)
        standard = cells.str.contains(_any_of(_WELL_KNOWN_TEXT, _GEOJSON, _WELL_KNOWN_BINARY)).sum()
        is_telling = re.search(_SAYS_POSITION, name) and name not in source.nested
        plain = cells.str.contains(_any_of(_PAIR, _TIGHT_PAIR)).sum() if is_telling else 0
        # A few points in a standard spelling settle it, and the other cells are then bad values.
        if 10 * standard > len(cells) or 2 * plain > len(cells):
            found.append(name)
    return found[0] if len(found) == 1 else None


def order_warnings(cells: pl.Series, name: str) -> list[str]:
    """A warning if the points are plain pairs, and nothing says which number comes first."""
    first = cells.drop_nulls().head(1)
    is_plain = first.str.contains(_any_of(_PAIR, _TIGHT_PAIR)).any()
    if not is_plain or re.search(_LONGITUDE_FIRST, name) or re.search(_LATITUDE_FIRST, name):
        return []
    return [
        f"In the column {name!r}, positions such as {first[0]!r} are read with the latitude first. "
        "Call the column lat_lon to confirm this, or lon_lat if the longitude comes first."
    ]


def _any_of(*patterns: str) -> str:
    return "|".join(f"(?:{pattern})" for pattern in patterns)
