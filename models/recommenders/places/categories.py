"""Categories for the models that read them, and the substitute where a dataset has none."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...core import Need
from ...data import Catalogue, Ints
from ..base import NetworkConfig, NextEvents

_HALVINGS = 6


@dataclass(frozen=True, kw_only=True)
class CategoryConfig(NetworkConfig):
    """The settings of a model that reads categories, or regions where the dataset has none."""

    way = NextEvents(allows_bfloat16=False)

    def uses_positions(self, offered: set[Need]) -> bool:
        return "categories" not in offered

    def notes(self, catalogue: Catalogue) -> list[str]:
        if catalogue.category is not None:
            return []
        if not catalogue.facets.places:
            return [
                "The dataset has no categories or coordinates, so all items share one category."
            ]
        return [
            f"The dataset has no categories, so up to {2**_HALVINGS} regions with equally many "
            "places stand in for them."
        ]


def categories(catalogue: Catalogue) -> Tensor:
    """Each item's category, or else its region, or else 0."""
    if catalogue.category is not None:
        return torch.tensor(catalogue.category)
    region = torch.zeros(catalogue.items, dtype=torch.int64)
    if not (places := catalogue.facets.places):
        return region
    points, groups = places.vectors().numpy(), [np.arange(catalogue.items)]
    for _ in range(_HALVINGS):
        groups = [half for group in groups for half in _halves(points, group) if len(half)]
    for number, group in enumerate(groups):
        region[group] = number
    return region


def _halves(points: np.ndarray, group: Ints) -> list[Ints]:
    """The places `group`, cut in two across their widest extent."""
    widest = points[group, np.ptp(points[group], axis=0).argmax()]
    return np.array_split(group[np.argsort(widest, kind="stable")], 2)
