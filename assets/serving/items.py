"""The items that a model knows: their numbers, their columns, and the filters over them."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable
from fnmatch import filter as matching
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...models import SettingError
from ...models.core import unknown
from ...models.data import EARTH_RADIUS_KM, Floats, Ints
from ..sources import PLACE
from ..store import IdMap

if TYPE_CHECKING:
    from scipy.spatial import KDTree

Mask = NDArray[np.bool_]
Point = tuple[float, float]

_KEPT_ROWS = 20_000
_KEPT_MASKS = 32
# A search of the tree lists its matches one by one. Past this many, testing all items is quicker.
_MANY_MATCHES = 20_000


class Items:
    """An item's number is its row in the id map. V is their count.

    Attributes:
        table: `item_id`, and all that comes back with an item.
        row: An item's row of `table` as a dict, which must not be changed.
    """

    def __init__(self, id_map: IdMap, columns: pl.DataFrame | None = None) -> None:
        own = id_map.items
        self.targets = len(own.filter("is_target"))
        table = own.select("item_id", *(c for c in ("domain", *PLACE) if own[c].count()))
        if columns is not None:
            more = [column for column in columns if column.name not in table]
            table = table.join(
                pl.DataFrame(more),
                left_on="item_id",
                right_on="id",
                how="left",
                maintain_order="left",
            )
        self.table = table.rechunk()
        # No cache refers to `self`, so a model that is replaced frees its memory at once.
        self.row = lru_cache(_KEPT_ROWS)(partial(_row, self.table))

    def __len__(self) -> int:
        return len(self.table)

    def prepare(self) -> None:
        """Build now the indexes that the first request with a filter would wait for."""
        _ = self._numbers, self._categories, self.degrees is not None and self._tree

    def numbers(self, item: str) -> list[int]:
        """The items with this id. Only two domains can have several, and the target's is first."""
        first, others = self._numbers
        return [first[item], *others.get(item, ())] if item in first else []

    def in_categories(self, names: Iterable[str]) -> Mask:
        """[V] which items are in one of these. Letter case does not matter, and `*` is any text."""
        (codes, mask_of), found = self._categories, set[int]()
        if not codes:
            raise SettingError("This dataset's items have no categories.")
        for name in names:
            key = _plain(name)
            keys = [key] if key in codes else matching(codes, key) if "*" in key else []
            if not keys:
                raise unknown("category", name, codes)
            found.update(codes[key] for key in keys)
        return mask_of(frozenset(found))

    @cached_property
    def degrees(self) -> Floats | None:
        """[V, 2] each item's latitude and longitude, or NaN. None if no item has them."""
        if "latitude" not in self.table or self.table["latitude"].dtype != pl.Float64:
            return None
        return self.table.select("latitude", "longitude").to_numpy(order="c")

    def within(self, centre: Point, km: float) -> Mask:
        """[V] which items lie no farther than `km` from `centre`, along the globe."""
        tree, placed = self._tree
        point, mask = _unit_vectors(np.array(centre)), np.zeros(len(self), np.bool_)
        chord = 2 * np.sin(min(km / EARTH_RADIUS_KM, np.pi) / 2) + 1e-12
        if (
            tree.n > _MANY_MATCHES
            and tree.query_ball_point(point, chord, return_length=True) > _MANY_MATCHES
        ):
            mask[placed] = tree.data @ point >= 1 - chord**2 / 2
        else:
            mask[placed[tree.query_ball_point(point, chord)]] = True
        return mask

    def distances_km(self, centre: Point, numbers: Ints) -> Floats:
        """How far each of these items is from `centre`, or NaN if it has no position."""
        assert self.degrees is not None
        points = _unit_vectors(np.vstack([centre, self.degrees[numbers]]))
        chords = np.linalg.norm(points[1:] - points[0], axis=1)
        return np.asarray(2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chords / 2, 1)))

    @cached_property
    def _numbers(self) -> tuple[dict[str, int], dict[str, list[int]]]:
        first, others = dict[str, int](), defaultdict[str, list[int]](list)
        for number, item in enumerate(self.table["item_id"].to_list()):
            if first.setdefault(item, number) != number:
                others[item].append(number)
        return first, others

    @cached_property
    def _categories(self) -> tuple[dict[str, int], Callable[[frozenset[int]], Mask]]:
        """The code of each category's plain name, and a function from codes to their items."""
        column = self.table.get_column("category", default=pl.Series([], dtype=pl.String))
        codes, names = dict[str, int](), column.drop_nulls().unique().sort()
        of_name = {name: codes.setdefault(_plain(name), len(codes)) for name in names}
        of_item = column.replace_strict(of_name, default=-1, return_dtype=pl.Int32).to_numpy()
        return codes, lru_cache(_KEPT_MASKS)(lambda wanted: np.isin(of_item, list(wanted)))

    @cached_property
    def _tree(self) -> tuple["KDTree", Ints]:
        """The index of positions, and the number of each item that is in it."""
        from scipy.spatial import KDTree  # it is slow to load, and only a radius needs it

        assert self.degrees is not None
        placed = np.flatnonzero(np.isfinite(self.degrees).all(1))
        return KDTree(_unit_vectors(self.degrees[placed]), balanced_tree=False), placed


def _row(table: pl.DataFrame, number: int) -> dict[str, Any]:
    return table.row(number, named=True)


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def _unit_vectors(degrees: Floats) -> Floats:
    """As the library's, but in NumPy, which is many times quicker for a few points."""
    latitude, longitude = np.radians(degrees).T
    ring = np.cos(latitude)
    return np.array([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)]).T
