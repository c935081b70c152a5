"""The one evaluator: ranks among all the target's items, and top-k lists from the same scores."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .data import Floats, Ints, Log, Part
from .errors import NextstopError
from .recommenders import Model
from .scoring import Ranker, Scorer, Vectors
from .timeline import Timeline
from .windows import query_windows

_CPU_BLOCK_CELLS = 1 << 20
_GPU_BLOCK_CELLS = 1 << 26


@dataclass(frozen=True)
class Ranks:
    """Where each of Q held-out events came.

    Attributes:
        row: Its row in the log.
        rank: 1 + items scored higher + half the others scored equal.
        is_repeat: Whether the user had visited its item before.
        unseen_rank: Its rank among itself and the items that the user had not visited.
        unseen_items: How many those others are.
        unseen_ties: How many of them scored equal.
    """

    row: Ints
    rank: Floats
    is_repeat: NDArray[np.bool_]
    unseen_rank: Floats
    unseen_items: Ints
    unseen_ties: Ints


@dataclass(frozen=True)
class Lists:
    """Top-k lists as one row per entry, in order. A list is short when candidates run out."""

    sequence: Ints
    rank: Ints
    item: Ints
    score: Floats


def _encoded(
    model: Model, timeline: Timeline, sequence: Ints, row: Ints, batch_size: int
) -> Iterator[tuple[Ranker | None, Ints]]:
    """Batches, each with its queries [q, 2] as (number, slot). None: those with nothing to read."""
    timeline, row = timeline.view(model.reads, row)
    log, device = timeline.log, timeline.device
    has_history = row > log.offsets[sequence]
    yield None, np.argwhere(~has_history[:, None])
    asked = np.flatnonzero(has_history)
    windows, window, slot = query_windows(log, sequence[asked], row[asked], model.window)
    by_length = np.argsort(windows[:, 2], kind="stable")  # so that batches need little padding
    place = np.argsort(by_length)[window]
    order = np.argsort(place, kind="stable")
    for start in range(0, len(windows), batch_size):
        cut = windows[by_length[start : start + batch_size]]
        width = int(cut[:, 2].max())
        ranker = model.encode(timeline.batch(torch.tensor(cut, device=device), width))
        low, high = np.searchsorted(place, [start, start + batch_size], sorter=order)
        inside = order[low:high]
        yield ranker, np.stack([asked[inside], (place[inside] - start) * width + slot[inside]], 1)


@torch.no_grad()
def score_blocks(
    model: Model, timeline: Timeline, sequence: Ints, row: Ints, batch_size: int = 64
) -> Iterator[tuple[Tensor, Tensor]]:
    """Score the target's items for queries that have seen their `sequence` up to before `row`.

    Yields (query numbers [q], scores [q, V]), in blocks of bounded size and in no set order.
    """
    device, items, model = timeline.device, timeline.catalogue.span("target"), model.frozen()
    histories = torch.tensor(sequence, device=device)
    cells = _CPU_BLOCK_CELLS if device.type == "cpu" else _GPU_BLOCK_CELLS
    for ranker, pairs in _encoded(model, timeline, sequence, row, batch_size):
        for pair in _blocks(pairs, max(cells // items.stop, 16), device):
            if ranker is None:
                scores = model.without_history(timeline, histories[pair[:, 0]])[:, items]
            else:
                scores = ranker.among(pair[:, 1], items)
            if not scores.sum().isfinite():
                raise NextstopError("The model gave a score that is NaN or infinite.")
            yield pair[:, 0], scores


@torch.no_grad()
def item_vectors(model: Model, timeline: Timeline) -> Tensor:
    """[V, D] a copy of the table that the model's queries are multiplied with."""
    empty = torch.zeros(1, 3, dtype=torch.int64, device=timeline.device)
    scorer = model.eval().encode(timeline.batch(empty, 1))
    assert isinstance(scorer, Scorer)
    return scorer.vectors().table.detach().clone()


@torch.no_grad()
def query_vectors(model: Model, timeline: Timeline, sequence: Ints, row: Ints) -> Vectors:
    """The vectors behind `score_blocks`. A query with no history that the model reads is zero."""
    table = item_vectors(model, timeline)
    queries = table.new_zeros(len(row), table.shape[1])
    for scorer, pairs in _encoded(model.frozen(), timeline, sequence, row, batch_size=256):
        if isinstance(scorer, Scorer):
            numbers, slots = torch.tensor(pairs, device=timeline.device).unbind(1)
            queries[numbers] = scorer.vectors().query.flatten(0, 1)[slots]
    return Vectors(queries, table)


def rank(model: Model, timeline: Timeline, rows: Ints, batch_size: int = 64) -> Ranks:
    """Rank the events at `rows`, each given all earlier events of its history."""
    log, device, items = timeline.log, timeline.device, timeline.catalogue.target_items
    sequence = log.sequence[rows]
    queries = torch.tensor(np.stack([sequence, rows, log.item[rows]], axis=1), device=device)
    sums = torch.zeros(len(rows), 5, dtype=torch.float64, device=device)
    for numbers, scores in score_blocks(model, timeline, sequence, rows, batch_size):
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
    return Ranks(
        row=rows,
        rank=(items + 1 + overall_lead) / 2,
        is_repeat=repeats > 0,
        unseen_rank=(others + 2 + unseen_lead) / 2,
        unseen_items=others.astype(np.int64),
        unseen_ties=(others - untied).astype(np.int64),
    )


def validation_rows(log: Log, most: int) -> Ints:
    """At `most` validation rows. They come by whole histories, whose queries share windows."""
    rows = log.rows(Part.VALID)
    turn = np.random.default_rng(0).permutation(len(log.user))[log.sequence[rows]]
    return np.sort(rows[np.argsort(turn, kind="stable")[:most]])


def top_k(
    model: Model, timeline: Timeline, k: int, *, new_only: bool = False, first: int = 0
) -> Lists:
    """The k best items from `first` on, after each whole history. Equal scores go by number."""
    log, device = timeline.log, timeline.device
    k, histories = min(k, log.catalogue.target_items), len(log.user)
    ends = torch.tensor(log.offsets[1:], device=device)
    items = torch.zeros(histories, k, dtype=torch.int64, device=device)
    values = torch.zeros(histories, k, dtype=torch.float64, device=device)
    for numbers, scores in score_blocks(model, timeline, np.arange(histories), log.offsets[1:]):
        scores[:, :first] = -torch.inf
        if new_only:
            visited = timeline.visits.before(numbers, ends[numbers]).below(scores.shape[1])
            scores[visited.query, visited.item] = -torch.inf
        items[numbers] = _largest(scores, k)
        values[numbers] = scores.gather(1, items[numbers]).double()
    score = values.cpu().numpy()
    sequence, place = np.nonzero(score > -np.inf)
    return Lists(sequence, place + 1, items.cpu().numpy()[sequence, place], score[sequence, place])


def _largest(scores: Tensor, k: int) -> Tensor:
    """[Q, k] the first columns of a stable descending sort, without sorting whole rows."""
    bar = scores.topk(k).values[:, -1:]
    above, level = scores > bar, scores == bar
    chosen = above | (level & (level.cumsum(1) <= k - above.sum(1, keepdim=True)))
    columns = chosen.nonzero()[:, 1].view(-1, k)
    return columns.gather(1, scores.gather(1, columns).argsort(dim=1, descending=True, stable=True))


def _blocks(values: Ints, size: int, device: torch.device) -> tuple[Tensor, ...]:
    return torch.tensor(values, device=device).split(size) if len(values) else ()
