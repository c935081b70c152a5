"""A model's weights as arrays, and the arithmetic that both of `habit`'s heads use."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from .....data import EARTH_RADIUS_KM, Features
from ..layers import GAIN, FastLinear


def as_array(tensor: Tensor) -> NDArray[Any]:
    """It shares the tensor's memory."""
    return tensor.detach().numpy()


class Linear(NamedTuple):
    weight: Features
    bias: Features

    @classmethod
    def of(cls, layer: FastLinear) -> Self:
        return cls(GAIN * as_array(layer.weight), layer.gain * as_array(layer.bias))

    def __call__(self, x: Features) -> Features:
        return self.weight @ x + self.bias


def squared_km(starts: Features, ends: Features) -> Features:
    """[P, K] squared chords from the unit vectors `starts` [P, 3] to `ends` [3, K]."""
    squares, step = np.empty((2, len(starts), ends.shape[1]), np.float32)
    np.square(np.subtract(starts[:, :1], ends[0], out=squares), out=squares)
    for axis in (1, 2):
        squares += np.square(np.subtract(starts[:, axis, None], ends[axis], out=step), out=step)
    squares *= EARTH_RADIUS_KM**2
    return np.asarray(squares)
