"""Top-k lists, from the same scores as the ranks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..core import SettingError
from ..data import Floats, Ints, Log, Query, Timeline
from ..recommenders import Model
from .queries import score_blocks


@dataclass(frozen=True)
class Lists:
    """Top-k lists as one row per entry, in order. A list is short when candidates run out."""

    sequence: Ints
    rank: Ints
    item: Ints
    score: Floats


def top_k(
    model: Model, timeline: Timeline, k: int, *, new_only: bool = False, first: int = 0
) -> Lists:
    """The k best items, numbered `first` or more, after each history. Ties go by item number.

    Visited items are left out with `new_only`, and wherever the log has no `repeats`.
    """
    wanted = np.full(len(timeline.log.user), timeline.request) if timeline.request else None
    later = np.arange(timeline.catalogue.items) >= first if first else None
    query = Query.latest(timeline, behaviour=wanted, candidates=later, new_only=new_only)
    return best_items(model, query, k)


def best_items(model: Model, query: Query, k: int) -> Lists:
    """The k best candidates for each request. `Lists.sequence` is the request's number."""
    require_length(k)
    timeline, device = query.timeline, query.timeline.device
    k = min(k, size := timeline.catalogue.target_items)
    asked = torch.tensor(np.stack([query.sequence, query.end]), device=device)
    excluded = None if query.candidates is None else torch.tensor(~query.candidates, device=device)
    items = torch.zeros(len(query.end), k, dtype=torch.int64, device=device)
    values = torch.zeros(len(query.end), k, dtype=torch.float64, device=device)
    for numbers, scores in score_blocks(model, query):
        if excluded is not None:
            theirs = excluded if excluded.dim() == 1 else excluded[numbers]
            scores.masked_fill_(theirs[..., :size], -torch.inf)
        if query.new_only or not timeline.log.repeats:
            visited = timeline.visits.before(*asked[:, numbers]).below(size)
            scores[visited.query, visited.item] = -torch.inf
        items[numbers] = _largest(scores, k)
        values[numbers] = scores.gather(1, items[numbers]).double()
    score = values.cpu().numpy()
    request, place = np.nonzero(score > -np.inf)
    return Lists(request, place + 1, items.cpu().numpy()[request, place], score[request, place])


def require_length(k: int) -> None:
    if k < 1:
        raise SettingError(f"k must be at least 1, not {k}.")


def _largest(scores: Tensor, k: int) -> Tensor:
    """[Q, k] the first columns of a stable descending sort, without sorting whole rows."""
    cutoff = scores.topk(k).values[:, -1:]
    above, tied = scores > cutoff, scores == cutoff
    chosen = above | (tied & (tied.cumsum(1) <= k - above.sum(1, keepdim=True)))
    columns = chosen.nonzero()[:, 1].view(-1, k)
    return columns.gather(1, scores.gather(1, columns).argsort(dim=1, descending=True, stable=True))


def latest_lists(model: Model, log: Log, k: int) -> Lists:
    return top_k(model, Timeline(log, model.popularity.device), k)
