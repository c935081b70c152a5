"""The scores of the items that are new to a user: a mixture of weighted sums of counted terms.

Each sum stands for one way of coming to a new place, such as walking on from the last one, or
setting out from home the next day. Their weights depend on the moment.

Shapes: G windows, Q of their slots, K candidates for each window, D distinct items of its user.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ....data import EARTH_RADIUS_KM, Catalogue, Log
from ....kernels import count_or_bound
from .crowd import Crowd
from .layers import GAIN, FastLinear
from .recent import Recent, Seen

LAST_KM, OWN_KM = (0.02, 1.0), (0.05, 0.5)  # the scales of the distances
_LATEST = 3  # of the user's events, whose companions count
PRIOR_ITEMS = 3.0  # a user's share of a category is shrunk towards everyone's by so many items
_WISHES = 8  # the width of the vectors by which a state prefers some categories
# Each group's terms, with their first weights in each of the sums. Two terms in a row of `haunts`
# and `neighbours` are over all of the user's items, and then over the recent ones.
SUMS = 3
_TERMS = {
    "popularity": [(0.7, 1.2, 1.0)],
    "distance": [(-2.0, 0.0, -0.5), (-1.0, 0.0, -0.5)],
    "haunts": [(0.2, 1.0, 0.2), (0.2, 1.0, 0.2), (0.0, 0.2, 0.0), (0.0, 0.2, 0.0)],
    "neighbours": [(0.5, 0.8, 0.5), (0.2, 0.2, 0.2)],
    "outings": [(1.0, 0.5, 0.5), (0.5, 0.3, 0.3)],
    "trends": [(0.3, 0.1, 2.0), (0.1, 0.1, 0.5), (0.1, 0.2, 0.2)],
    "hours": [(0.3, 0.3, 0.3)],
    "category": [(0.5, 0.5, 0.5)],
    "earlier": [(1.5, 2.0, 1.5)],
    "bias": [(0.0, -5.0, -4.0)],
}
# After a filter for rare items, one that nobody else has had is likely to be in this user's future.
# That is an artefact, so others' visits are never allowed to count against an item.
_NEVER_NEGATIVE = ("popularity", "neighbours", "outings", "trends")


class Asked(NamedTuple):
    """Some slots, in order, and the items that are scored at them.

    Attributes:
        slots: [Q], numbered b·L + t.
        windows: [G] the windows that they lie in, in order.
        group: [Q] each slot's window, as an index into `windows`.
        items: A range of the catalogue, or [G, K].
    """

    slots: Tensor
    windows: Tensor
    group: Tensor
    items: Tensor | slice


class Discovery(nn.Module):
    """`groups` names the group of each term."""

    def __init__(self, catalogue: Catalogue, used: dict[str, bool], state: int) -> None:
        super().__init__()
        first = [
            (name, w)
            for name, weights in _TERMS.items()
            if (used | {"bias": True})[name]
            for w in weights
        ]
        self.used, self.groups = used, [name for name, _ in first]
        positive = torch.tensor([name in _NEVER_NEGATIVE for name, _ in first])
        start = torch.tensor([weights for _, weights in first]).T
        self.positive = nn.Buffer(positive, persistent=False)
        self.weights = FastLinear(state, start.numel(), std=0.01, gain=3 * GAIN)
        self.weights.start_at(start.expm1().log().where(positive, start).flatten())
        if used["category"]:
            self.category = nn.Buffer(torch.tensor(catalogue.category), persistent=False)
            self.category_share = nn.Buffer(torch.ones(int(self.category.max()) + 1))
            self.wish = FastLinear(state, _WISHES, std=0.1)
            self.kinds = nn.Parameter(torch.zeros(len(self.category_share), _WISHES))

    def fit(self, train: Log) -> None:
        if self.used["category"]:
            visitors = torch.tensor(train.visitors()).float()
            counts = torch.ones_like(self.category_share).index_add_(0, self.category, visitors)
            self.category_share.copy_(counts / counts.sum())

    def term_weights(self, state: Tensor) -> Tensor:
        """[Q, sums, terms] each slot's weights."""
        weights = self.weights(state).view(len(state), SUMS, -1)
        return F.softplus(weights).where(self.positive, weights)

    def forward(
        self, recent: Recent, crowd: Crowd, asked: Asked, seen: Seen, state: Tensor
    ) -> Tensor:
        """[Q, K] the scores."""
        terms = torch.stack(list(self.terms(recent, crowd, asked, seen)), 1)
        first, *others = (self.term_weights(state) @ terms).unbind(1)
        scores = reduce(torch.logaddexp, others, first)
        return scores + self.wished(asked, state) if self.used["category"] else scores

    def wished(self, asked: Asked, state: Tensor) -> Tensor:
        """[Q, K] how well each candidate's category suits the moment and the last place."""
        items = _numbers(asked.items, len(asked.windows), state.device)
        liking: Tensor = self.wish(state) @ self.kinds.T
        return liking.gather(1, self.category[items].index_select(0, asked.group))

    def terms(self, recent: Recent, crowd: Crowd, asked: Asked, seen: Seen) -> Iterator[Tensor]:
        """Each term [Q, K], in the order of `groups`."""
        slots, windows, group, _ = asked
        batch, used, atlas = recent.batch, self.used, recent.atlas
        items, own = _numbers(asked.items, len(windows), slots.device), recent.distinct[windows]
        first_row = batch.timeline.visits.first_row(batch.sequence[windows, None], items)
        theirs = (first_row < batch.timeline.visits.events) * float(self.training)
        visitors = (crowd.visitors[items] - theirs).clamp_(min=1)
        earlier = (first_row.index_select(0, group) <= batch.rows.flatten()[slots, None]).float()
        # Only training can take the user's own part out of what two items share. So elsewhere, an
        # item that they had before their remembered events shares nothing.
        others = torch.ones_like(earlier) if self.training else 1 - earlier
        mixer = _Mixer(seen, group, len(windows), recent.length)
        if used["popularity"]:
            yield (visitors + 1).log_().div_(2).index_select(0, group)
        if atlas and used["distance"]:
            points = atlas.points[items].mT.contiguous()
            squares = _squared_km(recent.here(slots).unsqueeze(1), points.index_select(0, group))
            yield from ((squares[:, 0] / km**2).add_(1).log_().div_(4) for km in LAST_KM)
            squares = _squared_km(atlas.origins[own], points)
            for km in OWN_KM:
                near = (squares + km**2).reciprocal_()
                yield from (
                    each.mul_(km**2).add_(1e-6).log_().div_(4).add_(1) for each in mixer(near)
                )
        if used["neighbours"]:
            vote = crowd.vote[batch.user[windows], None] * theirs if self.training else theirs
            shared = crowd.shared_visitors(own, asked.items).sub_(vote.unsqueeze(1)).clamp_(min=0)
            shared *= crowd.visitors[own].clamp_(min=1).rsqrt_().unsqueeze(2)
            scale = (visitors + 1).rsqrt_().mul_(300).index_select(0, group).mul_(others)
            yield from (each.mul_(scale).add_(1).log_() for each in mixer(shared))
            rows = batch.rows.flatten()[slots, None] - torch.arange(_LATEST, device=slots.device)
            start = batch.timeline.starts[batch.sequence[windows][group], None]
            latest = batch.timeline.columns["item"][rows.maximum(start.minimum(rows[:, :1]))]
            among = asked.items if isinstance(asked.items, slice) else items.index_select(0, group)
            outings = crowd.shared_outings(batch.user[windows][group], latest, among)
            outings = outings * others.unsqueeze(1)
            yield from (outings[:, 0].add(1).log_(), outings[:, 1:].sum(1).add_(1).log_())
        if used["trends"] and crowd.has_trends:
            among = items[0] if isinstance(asked.items, slice) else items.index_select(0, group)
            trends = crowd.trends_before(recent.now.select(slots), among)
            yield from (count.mul_(3).add_(1).log_() for count in trends.visits)
            yield trends.fit * 2
        elif used["trends"]:
            yield from [visitors.new_zeros(1, 1).expand(len(slots), items.shape[1])] * 4
        if used["category"]:
            kinds, had = self.category[own].index_select(0, group), seen.visits.sign()
            counts = (PRIOR_ITEMS * self.category_share).repeat(len(slots), 1)
            share = counts.scatter_add_(1, kinds, had) / (had.sum(1, keepdim=True) + PRIOR_ITEMS)
            lift = (share / self.category_share).log_().div_(2)
            yield lift.gather(1, self.category[items].index_select(0, group))
        if used["earlier"]:
            yield earlier
        yield visitors.new_ones(1, 1).expand(len(slots), items.shape[1])


class _Mixer:
    """Averages a window's table [G, D, K] over each slot's own items, as one matrix product."""

    def __init__(self, seen: Seen, group: Tensor, windows: int, length: int) -> None:
        place = torch.arange(len(group), device=group.device) - torch.searchsorted(group, group)
        most = count_or_bound(place.max() + 1, length)
        weights = torch.stack([seen.visits.log1p(), seen.recent], 1)
        self.cell = group * most + place
        self.weights = weights.new_zeros(windows * most, *weights.shape[1:])
        self.weights[self.cell] = weights / weights.sum(2, keepdim=True)
        self.weights = self.weights.view(windows, 2 * most, -1)

    def __call__(self, table: Tensor) -> list[Tensor]:
        """[Q, K] the mean over all of the user's items, and then over the recent ones."""
        means = (self.weights @ table).view(-1, 2, table.shape[2])
        return [means[:, kind].index_select(0, self.cell) for kind in (0, 1)]


def _numbers(items: Tensor | slice, windows: int, device: torch.device) -> Tensor:
    """[G, K] the candidates."""
    if isinstance(items, slice):
        return torch.arange(items.start, items.stop, device=device).expand(windows, -1)
    return items


def _squared_km(starts: Tensor, ends: Tensor) -> Tensor:
    """[G, P, K] squared chords from unit vectors [G, P, 3] to [G, 3, K]."""
    starts, ends = starts.unsqueeze(3), ends.unsqueeze(1)
    squares = (starts[:, :, 0] - ends[:, :, 0]).square_()
    step = torch.empty_like(squares)
    for axis in (1, 2):
        torch.sub(starts[:, :, axis], ends[:, :, axis], out=step)
        squares.addcmul_(step, step)
    return squares.mul_(EARTH_RADIUS_KM**2)
