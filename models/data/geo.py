"""Distances on the globe."""

import torch
import torch.nn.functional as F
from scipy.spatial import KDTree
from torch import Tensor

from ..core import NextstopError
from .log import Catalogue

EARTH_RADIUS_KM = 6371.0


def unit_vectors(degrees: Tensor) -> Tensor:
    """[..., 3] points on the unit sphere, from [..., 2] latitudes and longitudes."""
    latitude, longitude = degrees.deg2rad().unbind(-1)
    ring = latitude.cos()
    return torch.stack([ring * longitude.cos(), ring * longitude.sin(), latitude.sin()], -1)


def places(catalogue: Catalogue, *, as_origins: bool = False) -> Tensor:
    """[V, 3] every item's unit vector. Float32 holds it to under a metre.

    An item without a position could be anywhere. It gets a point high above the middle of the
    others, which is a typical distance from all of them and near to none. `as_origins` of a move,
    such items lie as deep below instead, so that they are not near each other either.
    """
    if not (placed := torch.tensor(catalogue.placed)).any():
        raise NextstopError("Distances need coordinates, and this catalogue has none.")
    points = unit_vectors(torch.tensor(catalogue.coordinates, dtype=torch.float64))
    if not placed.all():
        middle = F.normalize(points[placed].median(0).values, dim=0)
        height = (points[placed] - middle).norm(dim=1).median()
        points[~placed] = middle * (1 - height if as_origins else 1 + height)
    return points.float()


def distance_km(a: Tensor, b: Tensor) -> Tensor:
    """The haversine distance between unit vectors [..., 3], which broadcast."""
    return _arc(torch.linalg.vector_norm(a - b, dim=-1))


def pairwise_km(a: Tensor, b: Tensor) -> Tensor:
    """[..., P, R] distances between unit vectors [..., P, 3] and [..., R, 3].

    A matrix product would be quicker, but in float32 it cannot tell 0 km from 2.
    """
    squares = (a[..., :, None, 0] - b[..., None, :, 0]).square_()
    for axis in (1, 2):
        step = a[..., :, None, axis] - b[..., None, :, axis]
        squares.addcmul_(step, step)
    return _arc(squares.sqrt_())


def farthest_km(points: Tensor) -> Tensor:
    """[V] from each of `points` [V, 3] to the farthest, which is the nearest to its antipode."""
    _, opposite = KDTree(points.double().numpy()).query(-points.double().numpy())
    return distance_km(points, points[torch.tensor(opposite)])


def _arc(chord: Tensor) -> Tensor:
    return chord.mul_(0.5).clamp_(max=1).asin_().mul_(2 * EARTH_RADIUS_KM)
