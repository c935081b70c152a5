"""Confidence intervals: a bootstrap over users, with Holm's correction for many differences."""

from typing import NamedTuple

import numpy as np

from ..data import Floats, Ints

RESAMPLES = 10_000
# Resamples of fewer users hardly vary, so their intervals would promise far too much.
LEAST_USERS = 10
_MOST_GROUPS = 10_000
_BLOCK = 250


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def sign(self) -> int:
        """1 if it lies wholly above zero, -1 if wholly below, else 0."""
        return (self.low > 0) - (self.high < 0)


def resampled_means(sums: Floats, events: Ints, seed: int = 0) -> Floats:
    """[R, E] the mean per event of E experiments, in R resamples of the users.

    All experiments share the resamples, so the difference of two columns is a paired bootstrap.
    Past 10,000 users, they are first assigned to that many groups, which are drawn in their place.

    Args:
        sums: [U, E] each user's summed gains.
        events: [U] how many events each user has. A resample without any gives NaN.
    """
    random = np.random.default_rng(seed)
    size = min(len(events), _MOST_GROUPS)
    totals = np.zeros((size, sums.shape[1] + 1))
    np.add.at(totals, random.permutation(len(events)) % size, np.column_stack([sums, events]))
    means = []
    for _ in range(RESAMPLES // _BLOCK):
        cells = random.integers(size, size=(_BLOCK, size)) + size * np.arange(_BLOCK)[:, None]
        drawn = np.bincount(cells.ravel(), minlength=_BLOCK * size).reshape(_BLOCK, size) @ totals
        means.append(drawn[:, :-1] / np.where(drawn[:, -1:], drawn[:, -1:], np.nan))
    return np.concatenate(means)


def interval(samples: Floats, alpha: float = 0.05) -> Interval:
    """The percentile interval of `samples` [R]."""
    return Interval(*np.quantile(samples, [alpha / 2, 1 - alpha / 2]).tolist())


def holm_intervals(differences: list[Floats], alpha: float = 0.05) -> list[Interval]:
    """Intervals of m resampled differences, which exclude zero where Holm's procedure rejects.

    The clearest difference is held to alpha / m, the next to alpha / (m − 1), and so on. Once one
    is not clear of zero, the rest stay at its level.
    """
    p_values = [min(np.mean(each <= 0), np.mean(each >= 0)) for each in differences]
    intervals, left, stopped = {}, len(differences), False
    for number in np.argsort(p_values, kind="stable").tolist():
        intervals[number] = interval(differences[number], alpha / left)
        stopped = stopped or not intervals[number].sign
        left -= not stopped
    return [intervals[number] for number in range(len(differences))]
