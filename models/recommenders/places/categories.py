"""Categories for the models that read them, and the substitute where a dataset has none."""

import numpy as np
import torch
from torch import Tensor

from ...data import Catalogue

_HALVINGS = 6


def categories(catalogue: Catalogue) -> Tensor:
    """[V] each item's category, or else its region, or else 0."""
    if catalogue.category is not None:
        return torch.tensor(catalogue.category)
    region = torch.zeros(catalogue.items, dtype=torch.int64)
    if not (places := catalogue.facets.places):
        return region
    points, groups = places.vectors().numpy(), [np.arange(catalogue.items)]
    for _ in range(_HALVINGS):
        # Halve each group of places across its widest extent.
        widest = (points[group, np.ptp(points[group], axis=0).argmax()] for group in groups)
        ordered = [
            g[np.argsort(axis, kind="stable")] for g, axis in zip(groups, widest, strict=True)
        ]
        groups = [half for group in ordered for half in np.array_split(group, 2) if len(half)]
    for number, group in enumerate(groups):
        region[group] = number
    return region


def substitute_notes(catalogue: Catalogue) -> list[str]:
    if catalogue.category is not None:
        return []
    if not catalogue.facets.places:
        return ["The dataset has no categories or coordinates, so all items share one category."]
    return [
        f"The dataset has no categories, so up to {2**_HALVINGS} regions with equally many places "
        "stand in for them."
    ]
