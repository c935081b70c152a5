"""How often, how lately and in what circumstances a user has been to each of their own items.

Every answer covers the whole earlier history, and takes one binary search. A pair is a distinct
(history, item). Shapes: N events in the log, E (event, pair) cells that are asked about.
"""

from math import pi

import numpy as np
import torch
from torch import Tensor

from .....data import FORGOTTEN, HOUR, Ints, Log, Timeline, decayed_sums, earlier_equals
from . import rhythms

_DAY, _WEEK = 24, 168
# A visit counts exp(−events since / span), for each of these spans.
_SPANS = (np.inf, 40.0, 8.0)
_CONTEXT_SPANS = (np.inf, 40.0)

# The columns of each of `Habits.features`.
COLUMNS = {
    "visits": len(_SPANS) + 4,
    "transitions": len(_CONTEXT_SPANS),
    "clock": 2 * len(_CONTEXT_SPANS) + 6,
    "rhythm": rhythms.COLUMNS,
}


class Tally:
    """Exponentially decayed counts of each pair's visits, kept separately for each context.

    A visit's `cue` is the row whose context it is counted under: its own row, or the one before.
    Entries are sorted by pair, context and row, and each holds the counts up to itself.
    """

    def __init__(
        self, pair: Ints, cue: Ints, context: Ints, spans: tuple[float, ...], device: torch.device
    ) -> None:
        """Count visits, given each one's `pair` and `cue`, and each row's `context` [N]."""
        self.rows = len(context)
        order = np.argsort(context, kind="stable")
        place = np.empty_like(order)
        place[order] = np.arange(self.rows)
        start = np.searchsorted(context[order], context)
        entries = np.argsort(keys := pair * self.rows + place[cue])
        group, cue = (pair * self.rows + start[cue])[entries], cue[entries]
        steps = np.diff(cue, prepend=0)
        counts = [decayed_sums(group, steps / span) for span in spans]
        # One more entry comes before all others, so that every search finds one.
        self.keys = torch.tensor(np.append(-1, keys[entries]), device=device)
        self.cue = torch.tensor(np.append(0, cue), device=device)
        self.counts = torch.tensor(np.pad(np.stack(counts), ((0, 0), (1, 0))), device=device)
        self.start, self.place = (torch.tensor(each, device=device) for each in (start, place))
        self.spans = spans

    def before(
        self, pair: Tensor, row: Tensor, *, inclusive: bool = False
    ) -> tuple[list[Tensor], Tensor]:
        """For each span, ln(1 + the count) [E] of the cues before `row` that share its context.

        It also returns the last such cue [E], which means nothing if there is none.
        """
        keys = self.place.index_select(0, row).add_(pair, alpha=self.rows)
        entry = torch.searchsorted(self.keys, keys, right=inclusive).sub_(1)
        least = self.start.index_select(0, row).add_(pair, alpha=self.rows)
        found = (self.keys.index_select(0, entry) >= least).float()
        cue = self.cue.index_select(0, entry)
        steps = (row - cue).float().clamp_(min=0)
        columns = []
        for counts, span in zip(self.counts, self.spans, strict=True):
            count = counts.index_select(0, entry).mul_(found)
            if span < np.inf:
                count *= (steps / -span).clamp_(min=-FORGOTTEN).exp_()
            columns.append(count.add_(1).log_())
        return columns, cue


def _favourites(log: Log, earlier: Ints) -> Ints:
    rows = np.arange(len(earlier))
    # With its history's first row added, any count beats all those of the histories before.
    counts = log.offsets[log.sequence] + earlier
    records = np.where(counts == np.maximum.accumulate(counts), rows, 0)
    return log.item[np.maximum.accumulate(records)]


class Habits:
    """The counts of a log from which `features` are looked up.

    Attributes:
        favourite: [N] the item that the history has visited most so far. The latest wins a tie.
        evidence: [2, N] ½ ln(1 + the earlier visits to the row's item), and the same for any item.
        gap: [N] ln(1 + the minutes since the history's previous event), if the log has times.
    """

    def __init__(self, log: Log, pair: Ints, device: torch.device) -> None:
        rows = np.arange(len(log.item))
        follows = np.flatnonzero(rows > log.offsets[log.sequence])

        def after(context: Ints) -> Tally:
            return Tally(pair[follows], follows - 1, context, _CONTEXT_SPANS, device)

        self.visits = Tally(pair, rows, np.zeros_like(rows), _SPANS, device)
        self.transitions = after(log.item)
        earlier = earlier_equals(pair)
        self.favourite = torch.tensor(_favourites(log, earlier), device=device)
        amounts = np.stack([earlier, rows - log.offsets[log.sequence]])
        self.evidence = torch.tensor(np.log1p(amounts) / 2, dtype=torch.float32, device=device)
        if clock := log.facets.clock:
            hour, weekend = clock.hour_of_day, clock.is_weekend
            self.clock = after(hour // 4 + 6 * weekend), after(log.item * 4 + hour // 6)
            self.rhythms = rhythms.Rhythms(log, clock, pair, device)
            self.time = torch.tensor(clock.time, device=device)
            gap = np.zeros(len(rows), np.float32)
            gap[follows] = np.log1p(np.maximum(np.diff(clock.time)[follows - 1], 0) / 60)
            self.gap = torch.tensor(gap, device=device)

    @classmethod
    def of(cls, timeline: Timeline) -> "Habits":
        return timeline.cached(
            cls, lambda: cls(timeline.log, timeline.visits.pair_numbers(), timeline.device)
        )

    def features(
        self, pair: Tensor, row: Tensor, *, transitions: bool, clock: bool, rhythm: bool
    ) -> list[Tensor]:
        """Columns [E, ·] about each `pair` [E] as of the event at `row` [E], that one included.

        visits: Decayed counts, the events since the last visit, and whether that is the current
            event. Then the row's `evidence`, which says how far to trust a count.
        transitions: Counts of the visits that followed the current item.
        clock: Counts of the visits that followed this time of the week, and the current item at
            this time of day. The hours since the last visit, and their phase in the day and in the
            week. Then the row's `gap`.
        rhythm: See `Rhythms.features`.
        """
        columns, last = self.visits.before(pair, row, inclusive=True)
        steps = (row - last).float().clamp_(min=0)
        columns += [(steps + 1).log_().div_(2), (1 - steps).clamp_(min=0)]
        columns += [amount.index_select(0, row) for amount in self.evidence]
        if transitions:
            columns += self.transitions.before(pair, row)[0]
        if not (clock or rhythm):
            return columns
        seconds = self.time.index_select(0, row) - self.time.index_select(0, last)
        hours = seconds.float().clamp_(min=0).div_(HOUR)
        if clock:
            day, week = hours * (2 * pi / _DAY), hours * (2 * pi / _WEEK)
            for tally in self.clock:
                columns += tally.before(pair, row)[0]
            lately = (hours / -8).clamp_(min=-FORGOTTEN).exp_()
            columns += [(hours + 1).log_().div_(2), lately, day.cos(), day.sin(), week.cos()]
            columns.append(self.gap.index_select(0, row).div_(4))
        if rhythm:
            columns += self.rhythms.features(row, last, steps, hours)
        return columns
