"""Ranks where a user has a set of held-out items, and is asked once, after their training rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ..data import UNKNOWN_USER, Arrays, Floats, Ints, Log, Part, Query, Timeline
from ..recommenders import Model, score_blocks
from .events import CUTOFFS
from .ranks import Ranked, Ranks

COLD_SLICES = ("warm", "cold", "mixed")
# The slices in which a cold user is ranked after the model has read 0 to 5 of their items.
FIRST_SLICES = tuple(f"first:{count}" for count in range(6))
SET_SLICES = ("unseen", *COLD_SLICES, *FIRST_SLICES)

_Entries = Iterator[tuple[str, Ints, Floats]]


@dataclass(frozen=True)
class SetRanks(Ranks):
    """One entry for each held-out (user, item) pair, in each slice that it belongs to.

    Attributes:
        slice: The slice's index in `SET_SLICES`.
        row: The pair's first row in the log. Rows are sorted within a slice.
        sequence: The number of the user's history.
        rank: 1 + the slice's candidates scored higher + half the others scored equal.
    """

    slices, cutoffs = SET_SLICES, (*CUTOFFS, 50, 100)

    slice: Ints
    row: Ints
    sequence: Ints
    rank: Floats

    def of(self, name: str) -> Ranked:
        inside = self.slice == SET_SLICES.index(name)
        return Ranked(self.row[inside], self.sequence[inside], self.rank[inside])

    def table(self, whole: str) -> Arrays:
        row, _, rank = self.of(whole)
        is_repeat = np.zeros(len(row), bool)
        return {"row": row, "rank": rank, "is_repeat": is_repeat, "unseen_rank": rank}

    def fifths(self, log: Log) -> Ints:
        """Empty, since a set has no last event."""
        return np.zeros(0, np.int64)


def rank_sets(model: Model, log: Log, rows: Ints, *, first_items: bool = False) -> SetRanks:
    """Rank the pairs at `rows`, which are of one part. A user's items of earlier parts are hidden.

    With `first_items`, cold users also get the `FIRST_SLICES`.
    """
    part = log.part[rows].max(initial=Part.VALID)
    hidden, pairs = log.part < part, log.pairs()
    rows = np.sort(rows[np.unique(pairs[rows], return_index=True)[1]])
    rows = rows[~np.isin(pairs[rows], pairs[hidden])]
    entries = list(_slices(model, log, rows, hidden, part))
    if first_items and log.held_out == "cold-users":
        entries += _after_first_items(model, log, rows[_is_cold_user(log, rows)])
    names, ranked, ranks = zip(*entries, strict=True)
    number = np.repeat([SET_SLICES.index(name) for name in names], [len(each) for each in ranked])
    row = np.concatenate(ranked)
    return SetRanks(number, row, log.sequence_at(row), np.concatenate(ranks))


def _slices(model: Model, log: Log, rows: Ints, hidden: NDArray[np.bool_], part: int) -> _Entries:
    given = log.part == Part.TRAIN
    if log.item_part is None:
        mixed = in_group = _ahead(model, log, rows, given, hidden)[:, 0] + 0.5
        cold = _is_cold_user(log, rows)
    else:
        groups = log.item_part[:, None] == [Part.TRAIN, part]
        ahead, cold = _ahead(model, log, rows, given, hidden, groups), groups[log.item[rows], 1]
        mixed, in_group = ahead.sum(1) + 0.5, np.where(cold, ahead[:, 1], ahead[:, 0]) + 0.5
    if log.held_out == "sets":
        yield "unseen", rows, mixed
    else:
        yield "warm", rows[~cold], in_group[~cold]
        yield "cold", rows[cold], in_group[cold]
        yield "mixed", rows, mixed


def _is_cold_user(log: Log, rows: Ints) -> NDArray[np.bool_]:
    return np.asarray(log.user[log.sequence_at(rows)] == UNKNOWN_USER)


def _after_first_items(model: Model, log: Log, rows: Ints) -> _Entries:
    """Rank cold users after their first items. The targets stay the same, and the input grows."""
    sequence = log.sequence_at(rows)
    if not log.ordered:
        rows = rows[np.lexsort((np.random.default_rng(0).random(len(rows)), sequence))]
    position = np.full(len(log.item), len(log.item) + len(FIRST_SLICES))
    position[rows] = np.arange(len(rows)) - np.searchsorted(sequence, sequence)
    aside = position < len(FIRST_SLICES) - 1
    targets = np.sort(rows[~aside[rows]])
    for count, name in enumerate(FIRST_SLICES):
        yield name, targets, _ahead(model, log, targets, position < count, aside)[:, 0] + 0.5


def _ahead(
    model: Model,
    log: Log,
    rows: Ints,
    given: NDArray[np.bool_],
    hidden: NDArray[np.bool_],
    groups: NDArray[np.bool_] | None = None,
) -> Floats:
    """[Q, G] how many items of each of `groups` [V, G] are ahead of the item at each of `rows`.

    A tie counts half, as does the item itself. The model reads the rows `given` [N], and the items
    of the rows `hidden` [N] are ranked last. By default all V items are one group.
    """
    device = model.popularity.device
    members = np.ones((log.catalogue.items, 1), bool) if groups is None else groups
    read, known = Timeline(log.where(given), device), Timeline(log.where(hidden), device)
    users, first, sizes = np.unique(log.sequence_at(rows), return_index=True, return_counts=True)
    asked = torch.tensor(np.stack([users, known.log.offsets[users + 1], first, sizes], 1))
    item, columns = (torch.tensor(each, device=device) for each in (log.item[rows], members))
    leads = torch.zeros(len(rows), members.shape[1], dtype=torch.float64, device=device)
    asked, weights = asked.to(device), columns.float()
    for numbers, scores in score_blocks(model, Query.latest(read, users)):
        sequence, end, start, size = asked[numbers].unbind(1)
        had = known.visits.before(sequence, end)
        scores[had.query, had.item] = -torch.inf
        query, step = torch.repeat_interleave(size), len(scores)
        target = torch.arange(len(query), device=device) + (start + size - size.cumsum(0))[query]
        for asking, targets in zip(query.split(step), target.split(step), strict=True):
            block = scores.index_select(0, asking)
            signs = block.sub_(block.gather(1, item[targets, None])).sign_()
            leads[targets] = (signs.float() @ weights).double()
    return np.asarray((members.sum(0) + leads.cpu().numpy()) / 2)
