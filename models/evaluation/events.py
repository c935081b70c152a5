"""Ranks where each held-out event is a query, asked after all of its user's earlier ones."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ..data import Arrays, Floats, Ints, Log, Query, Timeline
from ..recommenders import Model, score_blocks
from .ranks import Ranked, Ranks

CUTOFFS = (1, 5, 10, 20)
EVENT_SLICES = ("all", "repeat", "new", "unseen")


@dataclass(frozen=True)
class EventRanks(Ranks):
    """The rank of each of Q held-out events' items. Every array has one value for each event.

    Attributes:
        row: The event's row in the log.
        rank: 1 + the items scored higher + half the other items scored equal.
        is_repeat: Whether the user had visited the item before.
        unseen_rank: The item's rank among itself and the items that the user had not visited.
        unseen_items: The number of those other, unvisited items.
        unseen_ties: How many of them have the same score as the item.
    """

    slices, cutoffs = EVENT_SLICES, CUTOFFS

    row: Ints
    rank: Floats
    is_repeat: NDArray[np.bool_]
    unseen_rank: Floats
    unseen_items: Ints
    unseen_ties: Ints

    def of(self, name: str) -> Ranked:
        new = ~self.is_repeat
        within = {"all": np.ones_like(new), "repeat": ~new, "new": new, "unseen": new}[name]
        rank = self.unseen_rank if name == "unseen" else self.rank
        return Ranked(self.row[within], self.row[within], rank[within])

    def table(self, whole: str) -> Arrays:
        return {name: getattr(self, name) for name in ("row", "rank", "is_repeat", "unseen_rank")}

    def fifths(self, log: Log) -> Ints:
        """As in the DoP paper, an event is ranked among unvisited items, and loses its ties."""
        last = np.diff(log.sequence_at(self.row), append=-1) != 0
        worst = self.unseen_rank[last] + self.unseen_ties[last] / 2
        fifth = 5 * (worst - 1) // (self.unseen_items[last] + 1)
        return np.bincount(fifth.astype(np.int64), minlength=5)


def rank_events(model: Model, timeline: Timeline, rows: Ints, batch_size: int = 64) -> EventRanks:
    """Rank the events at `rows`, each given all earlier events of its history."""
    log, device, items = timeline.log, timeline.device, timeline.catalogue.target_items
    query = Query.before(timeline, rows, oracle=model.oracle, lead_minutes=model.lead_minutes)
    queries = torch.tensor(np.stack([query.sequence, rows, log.item[rows]], axis=1), device=device)
    sums = torch.zeros(len(rows), 5, dtype=torch.float64, device=device)
    for numbers, scores in score_blocks(model, query, batch_size):
        histories, before, target = queries[numbers].unbind(1)
        visited = timeline.visits.before(histories, before).below(items)
        # Summed signs are (items above − items below), which is all that a mid-rank needs.
        signs = (scores - scores.gather(1, target.unsqueeze(1))).sign_()
        overall = signs.sum(1)
        signs[visited.query, visited.item] = 0
        seen = visited.query.bincount(minlength=len(numbers))
        repeat = visited.query[visited.item == target[visited.query]].bincount(minlength=len(seen))
        columns = [overall, signs.sum(1), signs.abs_().sum(1), seen, repeat]
        sums[numbers] = torch.stack([column.double() for column in columns], 1)
    overall_lead, unseen_lead, untied, visits, repeats = sums.cpu().numpy().T
    others = items - 1 - visits + repeats
    return EventRanks(
        row=rows,
        rank=(items + 1 + overall_lead) / 2,
        is_repeat=repeats > 0,
        unseen_rank=(others + 2 + unseen_lead) / 2,
        unseen_items=others.astype(np.int64),
        unseen_ties=(others - untied).astype(np.int64),
    )
