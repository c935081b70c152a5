"""One distribution over returns and first visits, from `habit`'s two heads.

Shapes: B windows, each of L slots (a slot holds one event), Q of those slots, V items, K
candidates, D distinct items of a window's user.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ....data import Targets
from ....kernels import Cells, block_cells, needs_fixed_shapes
from ....scoring import DotScorer, Scorer
from .crowd import Crowd
from .discovery import Asked, Discovery
from .reasons import reasons
from .recent import Recent, Seen
from .returns import ABSENT, Returns
from .shortlist import shortlist
from .state import State

# The share of the returns at which the new items are scored in training. See `sampled_softmax`.
_CHECKED_RETURNS = 0.1
_NEGLIGIBLE = 40.0
_ENTRIES_AT_ONCE = 256
_BY_VECTOR = 512  # items that the Transformer adds to a shortlist


class Heads(NamedTuple):
    crowd: Crowd
    state: State
    returns: Returns | None
    discovery: Discovery


class Reading(NamedTuple):
    """What is known at Q slots.

    `state` is that for first visits. `own` [Q, D] are the scores of the window's distinct items.
    """

    slots: Tensor
    seen: Seen
    state: Tensor
    own: Tensor

    def select(self, index: Tensor) -> "Reading":
        seen = Seen(*(each.index_select(0, index) for each in self.seen))
        state, own = self.state.index_select(0, index), self.own.index_select(0, index)
        return Reading(self.slots[index], seen, state, own)


@dataclass(frozen=True)
class HabitScorer(Scorer):
    """An item in a slot's memory is scored as a return, and any other as a first visit.

    Attributes:
        dot: The Transformer's scores, which are added to those of first visits.
        timed: Whether the weights may depend on the clock.
        blend: The share of its score as a first visit that a return also gets.
    """

    parts: Heads
    recent: Recent
    dot: DotScorer | None
    timed: bool
    blend: float

    @property
    def pools(self) -> int:
        return 1  # a candidate is compared with each of the user's items, so pools are costly

    def read(self, slots: Tensor) -> Reading:
        recent, (crowd, encode, returns, _) = self.recent, self.parts
        seen = recent.seen(slots)
        context = self._context(slots, seen)
        plain, state = encode(context, recent.batch.item.flatten()[slots])
        own = torch.full_like(seen.visits, ABSENT)
        if returns:
            own = returns(recent, crowd, slots, seen, context, plain)
        return Reading(slots, seen, state, own)

    def _context(self, slots: Tensor, seen: Seen) -> Tensor:
        """[Q, CONTEXT] how long and how varied the history is, and what the time is."""
        recent, column = self.recent, self.recent.column(slots)
        events, now = recent.events.flatten()[slots].float(), recent.now.select(slots)
        current = seen.visits.gather(1, recent.number.flatten()[column, None])[:, 0]
        novelty = (seen.recent * (seen.visits == 1)).sum(1) / seen.recent.sum(1)
        history = [
            events.log() / 2 - 2,
            seen.visits.sign().sum(1) / events,
            current.log() / 2,
            novelty,
        ]
        clock = [
            recent.told.flatten()[slots],
            recent.wait.flatten()[slots] / 4,
            recent.gap.flatten()[column] / 4 - 1,
            *(now.angle.cos(), now.angle.sin(), now.weekend),
            self.parts.crowd.freshness(now) - 1,
        ]
        return torch.stack([*history, *(each * self.timed for each in clock)], 1)

    def as_new(self, reading: Reading, asked: Asked) -> Tensor:
        """[Q, K] the candidates' scores as first visits."""
        crowd, _, _, discovery = self.parts
        scores: Tensor = discovery(self.recent, crowd, asked, reading.seen, reading.state)
        return scores if self.dot is None else scores + self.dots(self.dot, asked)

    def dots(self, dot: DotScorer, asked: Asked) -> Tensor:
        if isinstance(asked.items, slice):
            return dot.among(asked.slots, asked.items)
        dots = DotScorer(dot.query[asked.windows], dot.table).shared(asked.items)
        step = asked.slots % self.recent.length
        return dots.flatten(0, 1).index_select(0, asked.group * dots.shape[1] + step)

    def as_returns(self, reading: Reading, asked: Asked) -> Tensor:
        """[Q, K] the candidates' scores as returns, or `ABSENT` for one that is not in memory."""
        own, items = self.recent.distinct[asked.windows], asked.items
        if isinstance(items, slice):
            items = torch.arange(items.start, items.stop, device=own.device).expand(len(own), -1)
        number = torch.searchsorted(own.cummax(1).values, items.contiguous())
        found = own.gather(1, number.clamp_(max=own.shape[1] - 1)) == items
        number = number.where(found, own.shape[1]).index_select(0, asked.group)
        return F.pad(reading.own, (0, 1), value=ABSENT).gather(1, number)

    def scores(self, reading: Reading, asked: Asked) -> Tensor:
        """[Q, K] the candidates' final scores."""
        new = self.as_new(reading, asked)
        if self.parts.returns is None:
            return new
        own = self.as_returns(reading, asked)
        return new.where(own == ABSENT, own.add(new, alpha=self.blend))

    def catalogue(self, slots: Tensor) -> Tensor:
        return self.among(slots, slice(0, self.recent.batch.timeline.catalogue.items))

    def among(self, slots: Tensor, items: slice) -> Tensor:
        ordered, order = slots.sort()
        reading = self.read(ordered)
        blocks = [
            torch.cat([self.scores(part, asked._replace(items=each)) for each in ranges], 1)
            for part, asked, ranges in self._blocks(reading, items)
        ]
        return torch.cat(blocks)[order.argsort()]

    def _blocks(
        self, reading: Reading, items: slice
    ) -> Iterator[tuple[Reading, Asked, list[slice]]]:
        """Some windows at a time, and ranges of `items`, so that a table [G, D, K] stays small."""
        device, distinct = reading.slots.device, self.recent.distinct.shape[1]
        cells = block_cells(device) // 2
        windows, counts = (reading.slots // self.recent.length).unique_consecutive(
            return_counts=True
        )
        size = max(cells // (distinct * (items.stop - items.start)), 1)
        width = max(cells // (distinct * size), 1024)
        ranges = [
            slice(n, min(n + width, items.stop)) for n in range(items.start, items.stop, width)
        ]
        done = 0
        for some, theirs in zip(windows.split(size), counts.split(size), strict=True):
            group = torch.repeat_interleave(theirs)
            part = reading.select(torch.arange(done, done := done + len(group), device=device))
            yield part, Asked(part.slots, some, group, items), ranges

    def shortlist(self, slot: Tensor) -> Tensor:
        recent, seen = self.recent, self.recent.seen(slot)
        had, here = seen.visits > 0, recent.here(slot) if recent.atlas else None
        own, weight = recent.distinct[slot // recent.length], seen.visits.log1p() + seen.recent
        found = shortlist(own[had], weight[had], here, self.parts.crowd, recent.atlas)
        if self.dot is not None:
            nearest = self.dot.catalogue(slot)[0].topk(min(_BY_VECTOR, len(self.dot.table)))
            found = torch.cat([found, nearest.indices]).unique()
        return found

    def chosen(self, slot: Tensor, items: Tensor) -> Tensor:
        asked = Asked(slot, slot // self.recent.length, torch.zeros_like(slot), items[None])
        return self.scores(self.read(slot), asked)[0]

    def reasons(self, slots: Tensor, items: Tensor) -> list[str]:
        blocks = zip(slots.split(_ENTRIES_AT_ONCE), items.split(_ENTRIES_AT_ONCE), strict=True)
        return [sentence for block in blocks for sentence in reasons(self, *block)]

    def shared(self, items: Tensor) -> Tensor:
        slots = torch.arange(self.recent.batch.rows.numel(), device=items.device)
        scores = self.scores(self.read(slots), self._asked(slots, items))
        return scores.view(len(items), self.recent.length, -1)

    def candidates(self, items: Tensor) -> Tensor:
        if items.stride(1) == 0:  # every slot has the same
            return self.shared(items[:, 0])
        everywhere = self.shared(items.flatten(1)).view(*items.shape[:2], *items.shape[1:])
        return everywhere.diagonal(dim1=1, dim2=2).mT

    def pool(self, items: Tensor) -> Tensor:
        windows, length = self.recent.batch.rows.shape
        scores = self.shared(items.flatten().expand(windows, -1)).view(
            windows, length, *items.shape
        )
        steps = torch.arange(length, device=items.device)
        return scores[:, steps, steps % len(items)]

    def _asked(self, slots: Tensor, items: Tensor) -> Asked:
        windows = torch.arange(len(items), device=items.device)
        return Asked(slots, windows, slots // self.recent.length, items)

    def sampled_softmax(
        self, targets: Targets, items: Tensor, weight: Tensor, own_weight: Tensor
    ) -> Tensor:
        """The user's own items are all summed exactly, so only new ones are taken from `items`.

        The loss of a return is that among the own items, plus that of being a return at all. Only
        the second needs the new items, so it is estimated from a few of the returns.
        """
        if self.blend:
            return super().sampled_softmax(targets, items, weight, own_weight)
        recent, (real,) = self.recent, Cells.of(targets.mask.flatten()[None], "habit").axes[1:]
        reading, window = self.read(real), real // recent.length
        distinct, mask = recent.distinct[window], targets.mask.flatten()[real]
        competes = (distinct >= targets.among.start) & (distinct < targets.among.stop)
        own = reading.own.where(competes, ABSENT)
        hit = own.where(distinct == targets.item.flatten()[real, None], ABSENT).amax(1)
        floor = own.detach().amax(1, keepdim=True) - _NEGLIGIBLE  # a CPU's exp is slow below it
        returned, all_own = hit > ABSENT, own.clamp(min=floor).logsumexp(1)
        total = ((all_own - hit) * (returned & mask)).sum()

        chance = torch.where(returned, _CHECKED_RETURNS, 1.0)
        share = mask * (torch.rand_like(chance) < chance) / chance
        some = Cells.of(share[None] > 0, "habit").axes[1]
        if not (needs_fixed_shapes(some.device) or len(some)):
            return total
        reading = reading.select(some)
        asked = self._asked(reading.slots, torch.cat([targets.item, items], 1))
        scores, step = self.as_new(reading, asked), reading.slots[:, None] % recent.length
        positive, negative = scores.gather(1, step)[:, 0], scores[:, recent.length :]
        positive = positive + own_weight.flatten()[reading.slots].log()
        is_new = self.as_returns(reading, asked._replace(items=items)).detach() == ABSENT
        weights = weight.flatten(0, 1)[reading.slots] * is_new
        negative = (negative + weights.clamp(min=1e-30).log()).logsumexp(1)
        returned, all_own = returned[some], all_own[some]
        chosen = all_own.where(returned, positive)
        everything = torch.stack([all_own, negative, positive.where(~returned, ABSENT)]).logsumexp(
            0
        )
        return total + ((everything - chosen) * share[some]).sum()
