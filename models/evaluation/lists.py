"""Top-k lists, from the same scores as the ranks."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..core import SettingError
from ..data import Floats, Ints, Log, Timeline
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
    """The k best items from `first` on, after each whole history. Equal scores go by number.

    Visited items are left out with `new_only`, and wherever the log has no `repeats`.
    """
    if k < 1:
        raise SettingError(f"k must be at least 1, not {k}.")
    log, device = timeline.log, timeline.device
    k, histories = min(k, log.catalogue.target_items), len(log.user)
    ends = torch.tensor(log.offsets[1:], device=device)
    items = torch.zeros(histories, k, dtype=torch.int64, device=device)
    values = torch.zeros(histories, k, dtype=torch.float64, device=device)
    for numbers, scores in score_blocks(model, timeline, np.arange(histories), log.offsets[1:]):
        scores[:, :first] = -torch.inf
        if new_only or not log.repeats:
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


def latest_lists(model: Model, log: Log, k: int) -> Lists:
    return top_k(model, Timeline(log, model.popularity.device), k)
