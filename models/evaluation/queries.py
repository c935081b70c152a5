"""A model's scores and vectors for any queries, in blocks of bounded size."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..core import NextstopError
from ..data import Ints, Timeline, query_windows
from ..kernels import block_cells
from ..recommenders import Model
from ..scoring import Ranker, Scorer, Vectors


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
    for ranker, pairs in _encoded(model, timeline, sequence, row, batch_size):
        for pair in _blocks(pairs, max(block_cells(device) // items.stop, 16), device):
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


def _blocks(values: Ints, size: int, device: torch.device) -> tuple[Tensor, ...]:
    return torch.tensor(values, device=device).split(size) if len(values) else ()
