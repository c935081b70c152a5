"""Lays out one user's places and their list on a small square map, which the page draws as SVG."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import cos, dist, floor, log10, radians, sin
from typing import Self

import numpy as np
import polars as pl

from ...models.data import EARTH_RADIUS_KM
from ..store import Facts

SIZE = 320

_MARGIN = 26
_MARKER = 17  # the width of a numbered marker
_KM_PER_DEGREE = radians(EARTH_RADIUS_KM)
_LEAST_KM = 0.5
_FAR = 4
_MOST_DOTS = 400


@dataclass(frozen=True)
class _View:
    """A square of the globe around a centre, which is `km` wide."""

    latitude: float
    longitude: float
    km: float = SIZE

    @classmethod
    def around(cls, places: pl.DataFrame) -> Self:
        """Fit the `places`, less any so far from the others that those would shrink to a dot."""
        first = cls(*places.select("latitude", "longitude").row(0))
        points = first.placed(places).select("x", "y").to_numpy()
        away = np.linalg.norm(points - np.median(points, axis=0), axis=1)
        near = points[away <= max(_FAR * np.quantile(away, 0.75), _LEAST_KM)]
        low, high = near.min(0), near.max(0)
        east, south = (low + high) / 2 - SIZE / 2
        centre = cls(
            first.latitude - south / _KM_PER_DEGREE,
            first.longitude + east / first.km_per_degree_east,
        )
        wider = centre.km_per_degree_east / first.km_per_degree_east
        km = max(*((high - low) * (wider, 1)), _LEAST_KM) * SIZE / (SIZE - 2 * _MARGIN)
        return cls(centre.latitude, centre.longitude, float(km))

    @property
    def km_per_degree_east(self) -> float:
        return _KM_PER_DEGREE * max(cos(radians(self.latitude)), 0.01)

    def placed(self, places: pl.DataFrame) -> pl.DataFrame:
        """The `places` with their `x` and `y`. The date line is no edge."""
        east = ((pl.col("longitude") - self.longitude + 180) % 360 - 180) * self.km_per_degree_east
        north = (pl.col("latitude") - self.latitude) * _KM_PER_DEGREE
        return places.with_columns(
            x=SIZE * (0.5 + east / self.km), y=SIZE * (0.5 - north / self.km)
        )

    def shown(self, places: pl.DataFrame) -> pl.DataFrame:
        """Those of the `places` that lie on the map."""
        both = pl.col("x", "y")
        inside = self.placed(places).filter(pl.all_horizontal(both.is_between(0, SIZE)))
        return inside.with_columns(both.round(1))


def user_map(
    visits: pl.DataFrame,
    latest: pl.DataFrame,
    listed: pl.DataFrame,
    places: pl.DataFrame,
    *,
    ordered: bool,
) -> Facts | None:
    """A map that fits the `latest` events and the `listed` items, if any of them has a position.

    Args:
        visits: Each of the user's places, with its number of `visits`.
        latest: The events that are shown beside the map, the last one first.
        places: The catalogue, whose busiest places are the background.
    """
    wanted = pl.concat(each.select("latitude", "longitude") for each in (latest, listed))
    if (wanted := wanted.drop_nulls()).is_empty():
        return None
    view = _View.around(wanted)
    others = view.shown(places).sort("events", descending=True, maintain_order=True)
    own = view.shown(visits).sort("visits", descending=True, maintain_order=True).head(_MOST_DOTS)
    radius = (2 + 9 * (pl.col("visits") / pl.max("visits").clip(10)).sqrt()).round(1)
    markers = view.shown(listed)
    km = _round_length(view.km / 3)
    return {
        "size": SIZE,
        "others": others.head(_MOST_DOTS).select("x", "y").rows(),
        "visited": own.select("x", "y", radius).rows(),
        "last": view.shown(latest.head(int(ordered))).select("x", "y").rows(),
        "markers": list(_apart(markers)),
        "missing": [rank for rank in listed["rank"] if rank not in markers["rank"]],
        "scale": {"km": km, "width": round(SIZE * km / view.km, 1)},
    }


def _round_length(most: float) -> float:
    unit = 10.0 ** floor(log10(most))
    return max((unit * size for size in (2, 5) if unit * size <= most), default=unit)


def _apart(markers: pl.DataFrame) -> Iterator[Facts]:
    """Give each marker the nearest `spot` for its number that covers no earlier number."""
    taken: list[tuple[float, float]] = []
    for marker in markers.iter_rows(named=True):
        free = (
            spot
            for spot in _spiral(marker["x"], marker["y"])
            if all(_MARKER / 2 <= each <= SIZE - _MARKER / 2 for each in spot)
            and all(dist(spot, other) >= _MARKER for other in taken)
        )
        taken.append(next(free, (marker["x"], marker["y"])))
        yield marker | {"spot": taken[-1]}


def _spiral(x: float, y: float) -> Iterator[tuple[float, float]]:
    """Spots around a place. They begin beside it, so that its own circle stays in view."""
    for step in range(200):
        away, angle = _MARKER + step / 3, 0.7 * step - 0.8
        yield round(x + away * cos(angle), 1), round(y + away * sin(angle), 1)
