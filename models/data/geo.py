"""Distances on the globe."""

import torch
from scipy.spatial import KDTree
from torch import Tensor

EARTH_RADIUS_KM = 6371.0


def unit_vectors(degrees: Tensor) -> Tensor:
    """[..., 3] points on the unit sphere, from [..., 2] latitudes and longitudes."""
    latitude, longitude = degrees.deg2rad().unbind(-1)
    ring = latitude.cos()
    return torch.stack([ring * longitude.cos(), ring * longitude.sin(), latitude.sin()], -1)


def distance_km(a: Tensor, b: Tensor) -> Tensor:
    """The haversine distance between unit vectors [..., 3], which broadcast."""
    return _arc(torch.linalg.vector_norm(a - b, dim=-1))


def chosen_km(points: Tensor, chosen: Tensor, origin: Tensor) -> Tensor:
    """[..., K] the distances of `points` [V, 3] number `chosen` [..., K] from `origin` [..., 3].

    It is `distance_km` with the axes first, since a CPU is slow on rows of three numbers.
    """
    steps = points.T.gather(1, chosen.reshape(1, -1).expand(3, -1)).view(3, *chosen.shape)
    return _arc(steps.sub_(origin.movedim(-1, 0).unsqueeze(-1)).square_().sum(0).sqrt_())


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
    """The distance from each of `points` to the farthest one, which is nearest to its antipode."""
    _, opposite = KDTree(points.double().numpy()).query(-points.double().numpy())
    return distance_km(points, points[torch.tensor(opposite)])


def _arc(chord: Tensor) -> Tensor:
    return chord.mul_(0.5).clamp_(max=1).asin_().mul_(2 * EARTH_RADIUS_KM)
