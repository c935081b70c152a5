"""When a user tends to be at each of their own items: by the clock, the week and their outings.

Shapes: N events in the log, E (event, visited item) cells that are asked about.
"""

from math import pi

import numpy as np
import torch
from torch import Tensor

from .....data import FORGOTTEN, HOUR, Clock, Ints, Log, decayed_sums

PERIODS = (24.0, 12.0, 168.0, 84.0)  # hours
# A visit counts exp(−hours since / span), for each of these spans.
SPANS = (24.0, 168.0, 720.0)
# In a mean over visits, one weighs exp(−events since / this).
_MEMORY = 100.0
# A visit opens an outing after a gap of over _REST hours, and is a quick stop after under _QUICK.
_REST, _QUICK = 6.0, 0.2

COLUMNS = len(SPANS) + 2 * len(PERIODS) + 7


class Rhythms:
    """For each event, a summary of its (history, item) pair's visits up to it.

    Attributes:
        summary: [·, N]. Its means are shrunk towards 0 by one imaginary visit.
        moment: [3, N] the cosine and sine of the local hour, and whether it is the weekend.
    """

    def __init__(self, log: Log, clock: Clock, pair: Ints, device: torch.device) -> None:
        time, hour = clock
        rows = np.argsort(pair, kind="stable")
        group, hours = pair[rows], time[rows] / HOUR
        waited = np.maximum(np.diff(hours, prepend=0), 0)
        steps = np.diff(rows, prepend=0) / _MEMORY
        total = decayed_sums(group, steps)

        def mean(values: np.ndarray) -> np.ndarray:
            """The decayed mean of `values`, which lie in [−1, 1]."""
            return np.asarray((decayed_sums(group, steps, values + 1) - total) / (total + 1))

        columns = [decayed_sums(group, waited / span) for span in SPANS]
        for period in PERIODS:
            angle = hours % period * (2 * pi / period)
            turned = np.exp(1j * angle) * (mean(np.cos(angle)) - 1j * mean(np.sin(angle)))
            columns += [turned.real, turned.imag]
        gap = np.diff(time, prepend=0) / HOUR
        gap[log.offsets[log.sequence] == np.arange(len(gap))] = np.inf
        first = np.searchsorted(group, group)
        columns += [mean(gap[rows] > _REST), mean(gap[rows] < _QUICK)]
        columns += [rows - rows[first], np.maximum(hours - hours[first], 0)]
        summary = np.empty((len(columns), len(rows)), np.float32)
        for number, column in enumerate(columns):
            summary[number, rows] = column
        self.summary = torch.tensor(summary, device=device)
        moment = [np.cos(hour * pi / 12), np.sin(hour * pi / 12), clock.is_weekend]
        self.moment = torch.tensor(np.stack(moment), dtype=torch.float32, device=device)

    def features(self, row: Tensor, last: Tensor, steps: Tensor, hours: Tensor) -> list[Tensor]:
        """Columns [E] about pairs whose `last` visit was `steps` and `hours` before `row`.

        They are the counts of visits, decayed by the hour. For each period, the mean cosine and
        sine of the phase that has passed since a visit. The shares of the visits that opened an
        outing, and that were quick stops. The events and the hours since the first visit. Last,
        the row's `moment`.
        """
        known = (column.index_select(0, last) for column in self.summary)
        columns = [
            (hours / -span).clamp_(min=-FORGOTTEN).exp_().mul_(next(known)).log1p_()
            for span in SPANS
        ]
        for period in PERIODS:
            angle = hours * (2 * pi / period)
            cosine, sine, real, imaginary = angle.cos(), angle.sin(), next(known), next(known)
            columns += [cosine * real - sine * imaginary, sine * real + cosine * imaginary]
        opens, quick, earlier_steps, earlier_hours = known
        columns += [opens, quick]
        columns += [(steps + earlier_steps).log1p_() / 2, (hours + earlier_hours).log1p_() / 4]
        return columns + [column.index_select(0, row) for column in self.moment]
