"""What a caller asks of a list, checked and turned into a model's numbers."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from ...models import ModelConfig, SettingError
from ...models.evaluation import require_length
from ..settings import DatasetSettings
from ..store import IdMap
from .errors import RequestError, in_field
from .items import Items, Mask, Point
from .moments import Moment, When

Ids = Iterable[str | int] | str | int


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """Any number of requests can share them.

    Attributes:
        allowed: [V] the items that pass every filter, if there is one. A radius without `near`
            is left out, since it lies around each user's own last place.
        behaviours: The wanted set, as bits.
    """

    k: int = 10
    at: Moment | None = None
    near: Point | None = None
    within_km: float | None = None
    allowed: Mask | None = None
    new_only: bool = False
    behaviours: int = 0
    explain: bool = False
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class OptionReader:
    """Checks options against one model and its items. An error names the field at fault."""

    model: ModelConfig
    id_map: IdMap
    items: Items
    settings: DatasetSettings

    def __call__(
        self,
        *,
        k: int = 10,
        at: When | None = None,
        near: str | Sequence[float] | None = None,
        within_km: float | None = None,
        category: Ids | None = None,
        candidates: Ids | None = None,
        exclude: Ids | None = None,
        new_only: bool = False,
        behaviours: Sequence[str] = (),
        explain: bool = False,
    ) -> Options:
        with in_field("k"):
            require_length(k)
        with in_field("at"):
            moment = None if at is None else Moment.of(at, self.settings)
        point, warnings = self._place(near, within_km), list[str]()
        masks = list[Mask]()
        if category is not None and (names := listed(category)):
            with in_field("category"):
                masks.append(self.items.in_categories(names))
        if point is not None and within_km is not None:
            masks.append(self.items.within(point, within_km))
        if candidates is not None:
            masks.append(self._among(listed(candidates), "candidate(s)", warnings))
        if exclude is not None and (unwanted := listed(exclude)):
            masks.append(~self._among(unwanted, "item(s) to exclude", warnings))
        return Options(
            k=k,
            at=moment,
            near=point,
            within_km=within_km,
            allowed=reduce(np.logical_and, masks) if masks else None,
            new_only=new_only,
            behaviours=self._behaviours(behaviours) if behaviours else 0,
            explain=explain,
            warnings=warnings,
        )

    def _place(self, near: str | Sequence[float] | None, within_km: float | None) -> Point | None:
        if (near is not None or within_km is not None) and self.items.degrees is None:
            field = "within_km" if near is None else "near"
            raise RequestError(f"This dataset's items have no positions for {field}.", field)
        if within_km is not None and not within_km > 0:
            raise RequestError(f"within_km must be above 0, not {within_km:g}.", "within_km")
        with in_field("near"):
            return None if near is None else read_point(near)

    def _among(self, ids: list[str], what: str, warnings: list[str]) -> Mask:
        found, mask = [self.items.numbers(item) for item in ids], np.zeros(len(self.items), bool)
        mask[[number for numbers in found for number in numbers]] = True
        if lost := [item for item, numbers in zip(ids, found, strict=True) if not numbers]:
            warnings.append(f"The model does not know {len(lost):,} {what}, such as {lost[0]!r}.")
        return mask

    def _behaviours(self, names: Sequence[str]) -> int:
        with in_field("behaviours"):
            wanted = self.id_map.request(names)
            if not self.model.takes_request:
                raise SettingError(
                    f"This {self.model.name} gives one list whatever the behaviour. eidp and "
                    "sasrec-sets can be asked for one."
                )
        return wanted


def listed(ids: Ids) -> list[str]:
    """One id by itself is an id, and not a sequence of letters."""
    several = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    return [str(each).strip() for each in several]


def read_point(near: str | Sequence[float]) -> Point:
    parts = (
        re.split(r"\s*[,; ]\s*", near.strip("()[] ").replace("−", "-"))
        if isinstance(near, str)
        else near
    )
    try:
        latitude, longitude = map(float, parts)
        if abs(latitude) <= 90 and abs(longitude) <= 180:
            return latitude, longitude
    except (TypeError, ValueError):
        pass
    raise SettingError(
        "near must be a latitude from -90 to 90, and then a longitude from -180 to 180, such as "
        "40.73,-73.99."
    )
