"""The one evaluator: ranks among the whole catalogue, and top-k lists from the same scores."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .data import Floats, Ints
from .errors import NextstopError
from .recommenders import Model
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


@torch.no_grad()
def score_blocks(
    model: Model, timeline: Timeline, sequence: Ints, row: Ints, batch_size: int = 64
) -> Iterator[tuple[Tensor, Tensor]]:
    """Score the catalogue for queries that have seen their `sequence` up to before `row`.

    Yields (query numbers [q], scores [q, V]), in blocks of bounded size and in no set order.
    A query with no history gets the training counts.
    """
    model.eval()
    device, log = timeline.device, timeline.log
    cells = _CPU_BLOCK_CELLS if device.type == "cpu" else _GPU_BLOCK_CELLS
    block = max(cells // log.catalogue.items, 16)
    has_history = row > log.offsets[sequence]
    for queries in _blocks(np.flatnonzero(~has_history), block, device):
        yield queries, model.popularity.double().repeat(len(queries), 1)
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
        pairs = np.stack([asked[inside], (place[inside] - start) * width + slot[inside]], axis=1)
        for pair in _blocks(pairs, block, device):
            scores = ranker.catalogue(pair[:, 1])
            if not scores.sum().isfinite():
                raise NextstopError("The model gave a score that is NaN or infinite.")
            yield pair[:, 0], scores


def rank(model: Model, timeline: Timeline, rows: Ints, batch_size: int = 64) -> Ranks:
    """Rank the events at `rows`, each given all earlier events of its history."""
    log, device = timeline.log, timeline.device
    sequence = log.sequence[rows]
    queries = torch.tensor(np.stack([sequence, rows, log.item[rows]], axis=1), device=device)
    sums = torch.zeros(len(rows), 5, dtype=torch.float64, device=device)
    for numbers, scores in score_blocks(model, timeline, sequence, rows, batch_size):
        histories, before, target = queries[numbers].unbind(1)
        visited = timeline.visits.before(histories, before)
        # Summed signs are (items above − items below), which is all that a mid-rank needs.
        signs = (scores - scores.gather(1, target.unsqueeze(1))).sign_()
        overall = signs.sum(1)
        signs[visited.query, visited.item] = 0
        seen = visited.query.bincount(minlength=len(numbers))
        repeat = visited.query[visited.item == target[visited.query]].bincount(minlength=len(seen))
        columns = [overall, signs.sum(1), signs.abs_().sum(1), seen, repeat]
        sums[numbers] = torch.stack([column.double() for column in columns], 1)
    overall_lead, unseen_lead, untied, visits, repeats = sums.cpu().numpy().T
    others = log.catalogue.items - 1 - visits + repeats
    return Ranks(
        row=rows,
        rank=(log.catalogue.items + 1 + overall_lead) / 2,
        is_repeat=repeats > 0,
        unseen_rank=(others + 2 + unseen_lead) / 2,
        unseen_items=others.astype(np.int64),
        unseen_ties=(others - untied).astype(np.int64),
    )


def top_k(model: Model, timeline: Timeline, k: int, *, new_only: bool = False) -> Lists:
    """The k best items after each whole history. Equal scores go by item number."""
    log, device = timeline.log, timeline.device
    k, histories = min(k, log.catalogue.items), len(log.user)
    ends = torch.tensor(log.offsets[1:], device=device)
    items = torch.zeros(histories, k, dtype=torch.int64, device=device)
    values = torch.zeros(histories, k, dtype=torch.float64, device=device)
    for numbers, scores in score_blocks(model, timeline, np.arange(histories), log.offsets[1:]):
        if new_only:
            visited = timeline.visits.before(numbers, ends[numbers])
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
