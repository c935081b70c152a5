"""Running sums in which what is old counts less."""

import numpy as np
import torch

from ....data import Ints

FORGOTTEN = 40.0  # e⁻⁴⁰ of a visit is nothing


def fading_sums(group: Ints, decay: np.ndarray, values: np.ndarray | float = 1.0) -> np.ndarray:
    """s = value + exp(−decay) × the s before it, afresh in each `group`. No value is below 0."""
    fresh = np.diff(group, prepend=-1) != 0
    clock = torch.tensor(np.where(fresh, FORGOTTEN, np.minimum(decay, FORGOTTEN))).cumsum(0)
    terms = clock + torch.tensor(values, dtype=torch.float64).log()
    return (terms.logcumsumexp(0) - clock).exp().float().numpy()
