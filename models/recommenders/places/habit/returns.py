"""The scores of the items that a user has had lately, from attention over their own visits.

Each of H kernels weighs a visit by exp(weights · its measures of likeness to the present). An
item's weights are summed, and a small network turns its H sums, and a few facts, into its score.

Shapes: Q slots, M events in a slot's memory, D distinct items among them, E (slot, item) cells.
"""

import torch
from torch import Tensor, nn

from ....data import EARTH_RADIUS_KM
from ....kernels import Cells, count_or_bound, needs_fixed_shapes
from .crowd import Crowd
from .layers import GAIN, FastLinear
from .likeness import Likeness, Parts, measure_names
from .recent import Recent, Seen

ABSENT = -1e4  # the score of a cell that holds no item
_PAIRS_IN_CACHE, _CELLS_IN_CACHE = 1 << 16, 1 << 12
MOST_LOG_WEIGHT = 8.0
REACHES_KM = (0.02, 1.0)
# The measures of an item's last visit that the network sees.
_OF_LAST_VISIT = ("log steps", "log age", "cosine", "sine", "other day")
# The kernels start from these weights, each as a plain idea of what makes a visit like the present.
_IDEAS = (
    {"cosine": 3, "hours apart": -1.5, "other kind of day": -1},
    {"steps": -1, "log age": -0.3},
    {"other previous": -3, "previous distance": -1, "other gap": -1},
    {"cosine": 2, "other kind of day": -3, "steps": -0.5},
    {"other previous": -2, "previous distance": -2, "other gap": -2, "cosine": 1},
    {"previous distance": -2, "other gap": -1, "previous cosine": 1},
    {"other day": -2.5, "cosine": 1.5},
    {"age": -2, "log steps": -0.5},
)


class Returns(nn.Module):
    def __init__(self, parts: Parts, kernels: int, hidden: int, context: int, state: int) -> None:
        """`context` and `state` are the widths of what is known of a slot, raw and encoded."""
        super().__init__()
        self.parts, names = parts, measure_names(parts)
        self.kernels = FastLinear(state, kernels * len(names), std=0.01)
        ideas = (_IDEAS[number % len(_IDEAS)] for number in range(kernels))
        self.kernels.start_at(torch.tensor([idea.get(n, 0.0) for idea in ideas for n in names]))
        of_last = [names.index(name) for name in _OF_LAST_VISIT if name in names]
        self.of_last = nn.Buffer(torch.tensor(of_last), persistent=False)
        facts = len(of_last) + 5 + len(REACHES_KM) * parts.distance + context
        self.first = nn.Linear(2 * kernels + facts, hidden)
        self.second = nn.Linear(hidden, -(-hidden // 2))
        self.out = nn.Linear(hidden + self.second.out_features, 1, bias=False)
        for weights in (*self.first.parameters(), *self.out.parameters()):
            weights.data /= GAIN

    def forward(
        self,
        recent: Recent,
        crowd: Crowd,
        slots: Tensor,
        seen: Seen,
        context: Tensor,
        state: Tensor,
    ) -> Tensor:
        """[Q, D] the score of each of the window's distinct items, or `ABSENT` if not yet seen."""
        weights = self.kernels(state).view(len(slots), -1, len(measure_names(self.parts)))
        sums, last_visit, row = self._attend(recent, slots, weights, seen.visits.shape[1])
        cells = Cells.of(seen.visits > 0, "habit")
        query, number = cells.axes
        cell = query * seen.visits.shape[1] + number
        attended = row[query] * sums.shape[2] + number
        totals = sums.sum(2).index_select(1, row[query])
        sums = sums.flatten(1).index_select(1, attended)
        learnt = torch.cat([(10 * sums + 1).log() / 2, 3 * sums / (totals + 0.1)])
        item = recent.distinct.flatten()[
            slots[query] // recent.length * len(seen.visits[0]) + number
        ]
        facts = [
            *last_visit.flatten(1).index_select(1, attended),
            seen.visits.flatten()[cell].log1p_(),
            seen.recent.flatten()[cell].log1p_(),
            (item == recent.batch.item.flatten()[slots][query]).float(),
            crowd.log_visitors[item],
            *self._distances(recent, slots, query, item),
            *context.T.index_select(1, query),
            torch.ones_like(totals[0]),
        ]
        scores = self._network(learnt, torch.stack(facts))
        absent = torch.full_like(seen.visits, ABSENT).flatten()
        return cells.scatter(absent, cell, scores).view_as(seen.visits)

    def _network(self, learnt: Tensor, facts: Tensor) -> Tensor:
        """[E] scores from the inputs [·, E]. The output reads both of the hidden layers."""
        first = GAIN * torch.cat([self.first.weight, self.first.bias.unsqueeze(1)], 1)
        of_learnt, of_facts = first.split([len(learnt), len(facts)], 1)
        near, far = (GAIN * self.out.weight[0]).split([len(first), self.second.out_features])
        size, scores = learnt.shape[1] if needs_fixed_shapes(facts.device) else _CELLS_IN_CACHE, []
        for some, theirs in zip(learnt.T.split(size), facts.T.split(size), strict=True):
            hidden = (theirs @ of_facts.T).addmm_(some, of_learnt.T).relu_()
            scores.append((hidden @ near).addmv_(self.second(hidden).relu_(), far))
        return torch.cat(scores)

    def _distances(
        self, recent: Recent, slots: Tensor, query: Tensor, item: Tensor
    ) -> list[Tensor]:
        if not (recent.atlas and self.parts.distance):
            return []
        steps = recent.atlas.points.index_select(0, item) - recent.here(slots).index_select(
            0, query
        )
        squares = steps.square_().sum(1)
        return [(squares * (EARTH_RADIUS_KM / km) ** 2).add_(1).log_() / 8 for km in REACHES_KM]

    def _attend(
        self, recent: Recent, slots: Tensor, weights: Tensor, distinct: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each item's summed weights [H, Q, D], some facts about it [·, Q, D], and each slot's row.

        The facts are measures of its last visit, and the `log steps` of its first.
        A CPU takes the slots in blocks that stay in its cache, each with memories of like length.
        """
        likeness, events = Likeness(recent, self.parts), recent.events.flatten()[slots]
        size = len(slots) if needs_fixed_shapes(slots.device) else _PAIRS_IN_CACHE // recent.memory
        order, sums, last_visits = events.argsort(), [], []
        for block, theirs in zip(order.split(size), weights[order].split(size), strict=True):
            count = count_or_bound(events[block].max(), recent.memory)
            measures = likeness.of(slots[block], count)
            bins = recent.remembered(recent.bin, recent.column(slots[block]), count)
            logits = theirs @ measures
            logits.detach().clamp_(-30, MOST_LOG_WEIGHT)  # rarely, so the gradient may ignore it
            each = logits.exp_()
            empty = each.new_zeros(*theirs.shape[:2], distinct + 1)
            sums.append(empty.scatter_add_(2, bins.unsqueeze(1).expand_as(each), each))
            places = torch.arange(count, device=bins.device).expand_as(bins)
            last = bins.new_zeros(len(bins), distinct + 1).scatter_reduce_(1, bins, places, "amax")
            cells = (last.unsqueeze(1) + self.of_last.unsqueeze(1) * count).flatten(1)
            of_last = measures.flatten(1).gather(1, cells).view(len(bins), -1, distinct + 1)
            first = torch.zeros_like(of_last[:, 0]).scatter_reduce_(1, bins, measures[:, 1], "amax")
            last_visits.append(torch.cat([of_last, first.unsqueeze(1)], 1))
        return _joined(sums), _joined(last_visits), order.argsort()


def _joined(blocks: list[Tensor]) -> Tensor:
    """[C, Q, D] from blocks [q, C, D + 1], whose last column has taken the padding."""
    return torch.cat([block[..., :-1].transpose(0, 1) for block in blocks], 1)
