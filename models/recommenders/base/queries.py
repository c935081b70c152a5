"""A model's scores and vectors for any queries, in blocks of bounded size.

Histories are encoded in batches of B windows of L slots (a slot holds one event), and each request
is answered at one slot. V is the number of items, and D the width of a vector.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import NextstopError
from ...data import Batch, Ints, Query, Timeline, query_windows
from ...kernels import block_cells
from ...scoring import Ranker, Scorer, Vectors
from .model import Model


def encoded(model: Model, query: Query, batch_size: int) -> Iterator[tuple[Ranker | None, Ints]]:
    """Encoded batches, each with its requests [q, 2] as (number in `query`, slot in the batch).

    The first batch is None, and has the requests whose history holds nothing that the model reads.
    """
    timeline, end = query.timeline.view(model.reads, query.end)
    log, device, known = timeline.log, timeline.device, query.known()
    has_history = end > log.offsets[query.sequence]
    yield None, np.argwhere(~has_history[:, None])
    asked = np.flatnonzero(has_history)
    windows, window, slot = query_windows(
        log, query.sequence[asked], end[asked], model.window, apart=bool(known)
    )
    by_length = np.argsort(windows[:, 2], kind="stable")  # so that batches need little padding
    place = np.argsort(by_length)[window]
    order = np.argsort(place, kind="stable")
    for start in range(0, len(windows), batch_size):
        cut = windows[by_length[start : start + batch_size]]
        batch = timeline.batch(torch.tensor(cut, device=device), width := int(cut[:, 2].max()))
        inside = order[slice(*np.searchsorted(place, [start, start + batch_size], sorter=order))]
        numbers, slots = asked[inside], (place[inside] - start) * width + slot[inside]
        request = {name: _at_slots(values[numbers], slots, batch) for name, values in known.items()}
        yield model.encode(replace(batch, request=request)), np.stack([numbers, slots], 1)


def _at_slots(values: NDArray[Any], slots: Ints, batch: Batch) -> Tensor:
    """[B, L, ...] `values` at their `slots`, and zero elsewhere."""
    spread = np.zeros((batch.rows.numel(), *values.shape[1:]), values.dtype)
    spread[slots] = values
    shape = (*batch.rows.shape, *values.shape[1:])
    return torch.tensor(spread.reshape(shape), device=batch.timeline.device)


@torch.no_grad()
def score_blocks(
    model: Model, query: Query, batch_size: int = 64
) -> Iterator[tuple[Tensor, Tensor]]:
    """Score all of the target domain's items for each request, whatever its candidates.

    Yields (request numbers [q], scores [q, V]), in blocks of bounded size and in no set order.
    """
    yield from frozen_score_blocks(model.frozen(), query, batch_size)


def frozen_score_blocks(
    model: Model, query: Query, batch_size: int = 64
) -> Iterator[tuple[Tensor, Tensor]]:
    """`score_blocks` for a model that is `frozen` already, and is asked many times."""
    device, items = query.timeline.device, query.timeline.catalogue.span("target")
    for ranker, pairs in encoded(model, query, batch_size):
        for pair in _blocks(pairs, max(block_cells(device) // items.stop, 16), device):
            if ranker is None:
                scores = _without_history(model, query, pair[:, 0])[:, items]
            else:
                scores = ranker.among(pair[:, 1], items)
            if not scores.sum().isfinite():
                raise not_finite()
            yield pair[:, 0], scores


def not_finite() -> NextstopError:
    return NextstopError("The model gave a score that is NaN or infinite.")


def _without_history(model: Model, query: Query, numbers: Tensor) -> Tensor:
    if query.position is not None and (atlas := model.atlas()):
        position = torch.tensor(query.position, device=numbers.device)[numbers]
        return atlas.nearby_popularity(model.popularity, position)
    histories = torch.tensor(query.sequence, device=numbers.device)[numbers]
    return model.without_history(query.timeline, histories)


@torch.no_grad()
def item_vectors(model: Model, timeline: Timeline) -> Tensor:
    """[V, D] a copy of the table that the model's queries are multiplied with."""
    empty = torch.zeros(1, 3, dtype=torch.int64, device=timeline.device)
    scorer = model.eval().encode(timeline.batch(empty, 1))
    assert isinstance(scorer, Scorer)
    return scorer.vectors().table.detach().clone()


@torch.no_grad()
def query_vectors(model: Model, query: Query) -> Vectors:
    """The vectors behind `score_blocks`. A query with no history that the model reads is zero."""
    table = item_vectors(model, query.timeline)
    queries = table.new_zeros(len(query.end), table.shape[1])
    for scorer, pairs in encoded(model.frozen(), query, batch_size=256):
        if isinstance(scorer, Scorer):
            numbers, slots = torch.tensor(pairs, device=table.device).unbind(1)
            queries[numbers] = scorer.queries(slots)
    return Vectors(queries, table)


def _blocks(values: Ints, size: int, device: torch.device) -> tuple[Tensor, ...]:
    return torch.tensor(values, device=device).split(size) if len(values) else ()
