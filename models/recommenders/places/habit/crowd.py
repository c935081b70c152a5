"""What all users' training rows say of each item. None of it names a user.

A training target must not be counted in its own features, or the model would learn that. So the
asking user is taken out of `visitors`, `shared` and `outings` in training, and `trends` only count
what came before the request.

Shapes: V items, G windows, K candidates for each, D distinct items of a window's user, Q slots.
"""

from functools import cached_property
from math import tau
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, eye_array
from torch import Tensor, nn

from ....core import require_size
from ....data import DAY, HOUR, Catalogue, Ints, Log, decayed_sums, required, strongest, zone_shift
from .recent import Moment

TREND_HOURS = (3.0, 24.0, 336.0)  # a visit counts exp(−hours since / each of these)
_TREND_EVENTS = 1 << 22  # the most events that are kept for trends: the latest
TIME_BITS = 38  # a key is the item, followed by these bits of its time
EPOCH = 1 << (TIME_BITS - 1)  # makes times before 1970 positive
_MOST_PAIRS = 1 << 27  # of items that share a user; users with the longest histories go first
_USUAL_CELLS = 1 << 23
_IN_DEMAND = 96
_COMPANIONS = 32
_OUTING_EVENTS, _OUTING_HOURS = 4, 6  # two events are of one outing if adjacent, or within both


class Trends(NamedTuple):
    """Others' `visits` [Q, K] for each of `TREND_HOURS`, and how their times of day `fit` now."""

    visits: list[Tensor]
    fit: Tensor


class Crowd(nn.Module):
    """Counts that `fit` takes from the training rows.

    Attributes:
        neighbour: [V, n] the items with which each shares most visitors. Padding is the item 0.
        shared: [V, n] those visitors' summed `vote`, less the largest sum that was not kept.
        vote: Each training user's weight in `shared`, which only training reads.
        companion: [V, n] the items that most users had in the same outing as each.
        outings: [V, n] how many users did, less the largest number that was not kept.
        own_outings: The sorted codes of each (user, item, companion), which only training reads.
        keys: The sorted items and times of the events, after one key that precedes them all.
        trends: For each key, the item's decayed counts, and its visits' mean direction on a clock.
    """

    def __init__(self, catalogue: Catalogue, neighbours: int, *, trends: bool) -> None:
        super().__init__()
        items, self.keeps_trends = catalogue.items, trends
        shape = items, min(neighbours, max(_USUAL_CELLS // items, 16), items)
        require_size("habit's neighbours", *shape, "Lower model.neighbours, or raise filter.core.")
        self.visitors: Tensor = nn.Buffer(torch.zeros(items))
        self.log_visitors = nn.Buffer(torch.zeros(items))
        self.neighbour: Tensor = nn.Buffer(torch.zeros(shape, dtype=torch.int32))
        self.shared: Tensor = nn.Buffer(torch.zeros(shape))
        self.vote = nn.Buffer(torch.zeros(catalogue.users + 1), persistent=False)
        few = items, min(shape[1], _COMPANIONS)
        self.companion: Tensor = nn.Buffer(torch.zeros(few, dtype=torch.int32))
        self.outings: Tensor = nn.Buffer(torch.zeros(few))
        self.own_outings: Tensor = nn.Buffer(torch.tensor([-1]), persistent=False)
        self.keys: Tensor = nn.Buffer(torch.tensor([-1]))
        self.trends: Tensor = nn.Buffer(torch.zeros(len(TREND_HOURS) + 2, 1))
        self.last_time = nn.Buffer(torch.tensor(0))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for name in ("keys", "trends"):  # their size follows the training rows
            mine = getattr(self, name)
            if (shape := state.get(prefix + name, mine).shape) != mine.shape:
                setattr(self, name, mine.new_empty(shape))
        super()._load_from_state_dict(state, prefix, *rest)

    def fit(self, train: Log, *, popularity: bool) -> None:
        self.visitors.copy_(torch.tensor(train.visitors()))
        self.log_visitors.copy_(self.visitors.log1p() / 2 * popularity)
        if self.neighbour.shape[1]:
            self._fit_neighbours(train)
            self._fit_companions(train)
        if self.keeps_trends and train.facets.clock:
            self._fit_trends(train)

    def _fit_neighbours(self, train: Log) -> None:
        visited = train.matrix()
        sizes = np.diff(visited.indptr).astype(np.int64)
        order, vote = np.argsort(sizes, kind="stable"), 1 / np.sqrt(np.maximum(sizes, 1))
        vote[order[np.cumsum(sizes[order] ** 2) > _MOST_PAIRS]] = 0
        self.vote[torch.tensor(train.user)] = torch.tensor(vote).float()
        voters = csr_array((visited * vote[:, None]).T)
        voters.eliminate_zeros()
        # The first is the item itself, and the last sets the cutoff. Subtracting the cutoff makes
        # the table say the same whether or not one user's vote was what got an item into it.
        neighbour, shared = strongest(voters, visited, self.neighbour.shape[1] + 1)
        self.neighbour.copy_(neighbour[:, :-1])
        self.shared.copy_(shared[:, :-1] - shared[:, -1:])

    def _fit_companions(self, train: Log) -> None:
        items, start = train.catalogue.items, len(train.item) - _TREND_EVENTS
        found = (_outings(each.log, max(start - each.row, 0)) for each in train.blocks())
        codes, a, b = np.concatenate(list(found), 1)
        self.own_outings = torch.tensor(np.append(np.sort(codes), np.iinfo(np.int64).max))
        users = csr_array((np.ones(len(a)), (a, b)), shape=(items, items))
        companion, outings = strongest(
            csr_array(eye_array(items)), users, self.companion.shape[1] + 1
        )
        self.companion.copy_(companion[:, :-1])
        self.outings.copy_(outings[:, :-1] - outings[:, -1:])

    def _fit_trends(self, train: Log) -> None:
        latest = _latest_events(train)
        time, hour, item, repeats = latest[:, np.argsort(latest[2], kind="stable")]
        weight = 1 / repeats
        hours = np.maximum(np.diff(time, prepend=0), 0) / HOUR
        columns = [decayed_sums(item, hours / span, np.sqrt(weight)) for span in TREND_HOURS]
        seconds = torch.tensor(time)
        local = (seconds + zone_shift(seconds, torch.tensor(hour))).numpy()
        angle, never = local % DAY * (tau / DAY), np.zeros(len(time))
        total = decayed_sums(item, never, weight)
        for wave in (np.cos(angle), np.sin(angle)):
            columns.append((decayed_sums(item, never, weight * (wave + 1)) - total) / (total + 2))
        self.keys = torch.tensor(np.append(-1, (item << TIME_BITS) + time + EPOCH))
        self.trends = torch.tensor(np.pad(np.stack(columns), ((0, 0), (1, 0))))
        self.last_time.fill_(int(time.max()))

    @property
    def has_trends(self) -> bool:
        return len(self.keys) > 1

    @cached_property
    def in_demand(self) -> Tensor:
        """The items with most visitors, and those with most visits as the training rows end."""
        scores, items = [self.visitors], torch.arange(len(self.visitors), device=self.keys.device)
        if self.has_trends:
            end = Moment.at(self.last_time[None] + 1, self.last_time * 0)
            scores += [count[0] for count in self.trends_before(end, items[None]).visits]
        return torch.cat([each.topk(min(_IN_DEMAND, len(items))).indices for each in scores])

    def freshness(self, now: Moment) -> Tensor:
        """1 while the training rows last, and then falling to 0 within a day or two."""
        return ((now.seconds - self.last_time).float() / -DAY).clamp_(-30, 0).exp_()

    def trends_before(self, now: Moment, items: Tensor) -> Trends:
        """From the training events strictly before `now` [Q], for `items` [Q, K] or [K]."""
        keys = (items << TIME_BITS) + (now.seconds[:, None] + EPOCH)
        search = _search_rising if items.dim() == 1 else torch.searchsorted
        entry = search(self.keys, keys).sub_(1).flatten()
        found = self.keys.index_select(0, entry).view_as(keys)
        known = ((found >> TIME_BITS) == items).float()
        seconds = keys.sub_(found)
        columns = [each.index_select(0, entry).view_as(keys).mul_(known) for each in self.trends]
        # The slowest count stops fading when the training rows end: it is still the best guide.
        since_end = (now.seconds - self.last_time).clamp_(min=0)[:, None]
        ages = [seconds.float()] * (len(TREND_HOURS) - 1) + [seconds.sub_(since_end).float()]
        visits = [
            (age / (-span * HOUR)).clamp_(-30, 0).exp_().mul_(count)
            for age, span, count in zip(ages, TREND_HOURS, columns, strict=False)
        ]
        angle = now.angle[:, None]
        return Trends(visits, columns[-2].mul_(angle.cos()).addcmul_(columns[-1], angle.sin()))

    def shared_visitors(self, own: Tensor, items: Tensor | slice) -> Tensor:
        """[G, D, K] `shared` between `own` [G, D] and `items`: a range, or [G, K]."""
        return _spread(self.neighbour[own].long(), self.shared[own], items, len(self.visitors))

    def shared_outings(self, user: Tensor, own: Tensor, items: Tensor | slice) -> Tensor:
        """The same for `outings`. In training, those of each window's `user` [G] are left out."""
        companion, outings, size = self.companion[own].long(), self.outings[own], len(self.visitors)
        if self.training:
            codes = ((user[:, None] * size + own) * size).unsqueeze(2) + companion
            found = torch.searchsorted(self.own_outings, codes).clamp_(
                max=len(self.own_outings) - 1
            )
            outings = (outings - (self.own_outings[found] == codes).float()).clamp_(min=0)
        return _spread(companion, outings, items, size)


def _outings(log: Log, start: int) -> Ints:
    """[3, ·] the code, the item and the companion of each distinct (user, item, companion).

    Only the rows from `start` on count.
    """
    user, item, items = log.user[log.sequence], log.item, log.catalogue.items
    time, found = np.zeros_like(item) if log.time is None else log.time, []
    for steps in range(1, _OUTING_EVENTS + 1):
        first = np.arange(start, len(item) - steps)
        second = first + steps
        close = (time[second] - time[first] <= _OUTING_HOURS * HOUR) | (steps == 1)
        close &= (user[first] == user[second]) & (item[first] != item[second])
        for a, b in ((first[close], second[close]), (second[close], first[close])):
            found.append(np.stack([user[a], item[a], item[b]]))
    who, a, b = np.concatenate(found, 1)
    codes, once = np.unique((who * items + a) * items + b, return_index=True)
    return np.stack([codes, a[once], b[once]])


def _latest_events(train: Log) -> Ints:
    """[4, ·] the time, the hour and the item of each, and its user's number of visits to that item.

    They are in the order of time, and then of rows.
    """
    latest = np.zeros((4, 0), np.int64)
    for log, _, _ in train.blocks():
        _, pair, repeats = np.unique(log.pairs(), return_inverse=True, return_counts=True)
        events = np.stack([*required(log.facets.clock), log.item, repeats[pair]])
        if latest.shape[1] == _TREND_EVENTS:
            events = events[:, events[0] >= latest[0, 0]]
        latest = np.concatenate([latest, events], 1)
        latest = latest[:, np.argsort(latest[0], kind="stable")[-_TREND_EVENTS:]]
    return latest


def _search_rising(keys: Tensor, wanted: Tensor) -> Tensor:
    """`searchsorted` for `wanted` [Q, K], whose rows differ only in their time.

    Only the earliest and the latest are searched for, and the few keys between them are counted.
    """
    times, order = (wanted[:, 0] % (1 << TIME_BITS)).sort()
    first, last = torch.searchsorted(keys, wanted[order[[0, -1]]])
    counts = last - first
    if int(counts.sum()) > wanted.numel() // 2:
        return torch.searchsorted(keys, wanted)
    column = torch.repeat_interleave(counts)
    between = torch.arange(len(column), device=keys.device) + (last - counts.cumsum(0))[column]
    row = torch.searchsorted(times, keys[between] % (1 << TIME_BITS), right=True)
    steps = torch.bincount(row * len(first) + column, minlength=wanted.numel()).view_as(wanted)
    steps[0] += first
    return steps.cumsum_(0).index_select(0, order.argsort())


def _spread(neighbour: Tensor, shared: Tensor, items: Tensor | slice, size: int) -> Tensor:
    """[G, D, K] the value in `shared` [G, D, n] of each of `items` that is a `neighbour`, else 0.

    `size` is that of the catalogue.
    """
    if isinstance(items, slice):
        count = items.stop - items.start
        column = (neighbour - items.start).clamp_(-1, count).remainder_(count + 1)
    else:
        count = items.shape[1]
        column, place = _columns(items, neighbour.flatten(1), size)
    table = shared.new_zeros(*shared.shape[:2], count + 1)  # the last column takes all other items
    table.scatter_add_(2, column.view_as(shared), shared)
    if isinstance(items, slice):
        return table[..., :count]
    return table.gather(2, place.unsqueeze(1).expand(-1, table.shape[1], -1))


def _columns(items: Tensor, wanted: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """A column for each distinct one of `items` [G, K]: that of `wanted` (or K), and their own."""
    count = items.shape[1]
    if size <= 4 * wanted.shape[1]:  # a table of the catalogue is quicker than so many searches
        numbers = torch.arange(count, dtype=torch.int32, device=items.device).expand_as(items)
        table = numbers.new_full((len(items), size), count)
        table.scatter_reduce_(1, items, numbers, "amin")
        return table.gather(1, wanted).long(), table.gather(1, items).long()
    ordered = items.sort(1).values
    column = torch.searchsorted(ordered, wanted)
    found = ordered.gather(1, column.clamp(max=count - 1)) == wanted
    return column.where(found, count), torch.searchsorted(ordered, items.contiguous())
