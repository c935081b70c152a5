"""The items' positions on a device, for the distances that a request asks about."""

from functools import cached_property

import torch
from scipy.spatial import KDTree
from torch import Tensor, nn

from .facets import Places
from .geo import distance_km, pairwise_km, unit_vectors

# A stranger's list falls with distance as (1 + km / reach)^power.
_REACH_KM, _POWER = 0.2, 1.5


class Atlas(nn.Module):
    """It comes from the catalogue, so none of it is stored with a model's weights.

    Attributes:
        points: [V, 3] the items' unit vectors, as the ends of a distance.
        origins: [V, 3] the same as its starts. They differ for an item without a position.
        known: [V] which items have a position.
    """

    def __init__(self, places: Places) -> None:
        super().__init__()
        self.points = nn.Buffer(places.vectors(), persistent=False)
        self.origins = nn.Buffer(places.vectors(as_origins=True), persistent=False)
        self.known = nn.Buffer(torch.tensor(places.known), persistent=False)

    def start(self, last: Tensor, position: Tensor | None) -> Tensor:
        """[..., 3] the request's `position` [..., 2] if it is told, or else the `last` item's."""
        return self.origins[last] if position is None else unit_vectors(position).float()

    def km(self, last: Tensor, position: Tensor | None, items: Tensor) -> Tensor:
        """[E] the distance from each `start` to each of `items`, or NaN where it is unknown."""
        known = self.known[items] & (self.known[last] if position is None else True)
        return distance_km(self.start(last, position), self.points[items]).where(known, torch.nan)

    def nearest(self, points: Tensor, count: int) -> Tensor:
        """[Q, count] the items that are nearest to each of the unit vectors `points` [Q, 3]."""
        _, items = self._tree.query(points.cpu().numpy(), min(count, len(self.points)))
        return torch.tensor(items, device=points.device).view(len(points), -1)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points.cpu().numpy(), balanced_tree=False)

    def nearby_popularity(self, popularity: Tensor, position: Tensor) -> Tensor:
        """[Q, V] the scores for strangers at `position` [Q, 2]."""
        km = pairwise_km(unit_vectors(position).float(), self.points)
        return popularity.log1p() - _POWER * km.div_(_REACH_KM).log1p_()
