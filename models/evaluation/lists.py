"""Top-k lists, from the same scores as the ranks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..core import SettingError
from ..data import Floats, Ints, Log, Query, Timeline, Visited
from ..recommenders import Model, encoded, score_blocks
from ..scoring import Ranker

SHORTLIST_FROM = 20_000  # items. A smaller catalogue is always scored whole
_SPARE = 10  # a shortlist must have so many times the items that are wanted

# Some requests' numbers [q], the items [K] that were scored (None: all), and their scores [q, K].
_Scored = tuple[Tensor, Tensor | None, Tensor]


@dataclass(frozen=True)
class Lists:
    """Top-k lists as parallel arrays, with one element for each of the E recommended entries.

    They are sorted by `sequence` and then by `rank`. A list has fewer than k entries if its
    candidates run out.

    Attributes:
        sequence: [E] whose list the entry is in: the index of the history from `top_k`, or of the
            request in the query from `best_items`.
        rank: [E] its place in that list, from 1.
        item: [E] the item's number.
        score: [E] the model's score. Higher is better.
    """

    sequence: Ints
    rank: Ints
    item: Ints
    score: Floats


def top_k(
    model: Model, timeline: Timeline, k: int, *, new_only: bool = False, first: int = 0
) -> Lists:
    """Recommend the k best next items for every history in a timeline.

    The model is given each whole history, held-out events included. Ties go to the lower item
    number. For only some users, or with filters, use `best_items`.

    Args:
        timeline: The histories, on the model's device.
        new_only: Leave out the items that the user has visited. That is always done where
            `Log.repeats` is false.
        first: Recommend only items with this number or a higher one, such as newly added ones.
    """
    wanted = np.full(len(timeline.log.user), timeline.request) if timeline.request else None
    later = np.arange(timeline.catalogue.items) >= first if first else None
    query = Query.latest(timeline, behaviour=wanted, candidates=later, new_only=new_only)
    return best_items(model, query, k)


def best_items(model: Model, query: Query, k: int, *, shortlist: bool = False) -> Lists:
    """Recommend the k best items for each request of a query, among those that it allows.

    Args:
        shortlist: From 20,000 items on, score only the items that the model's retrieval index
            offers, if it has one. Their scores are exact, but a list may miss an item.

    Returns:
        The lists. `Lists.sequence` is the request's index in `query`, not the history's in the log.

    Raises:
        SettingError: If `k` is below 1.
    """
    require_length(k)
    device, size = query.timeline.device, query.timeline.catalogue.target_items
    k = min(k, size)
    items = torch.zeros(len(query.end), k, dtype=torch.int64, device=device)
    values = torch.zeros(len(query.end), k, dtype=torch.float64, device=device)
    shortlists = _shortlists if shortlist and uses_shortlists(size) else _whole_catalogue
    for numbers, among, scores in shortlists(model, query, k):
        best = _largest(scores, k)
        items[numbers] = best if among is None else among[best]
        values[numbers] = scores.gather(1, best).double()
    score = values.cpu().numpy()
    request, place = np.nonzero(score > -np.inf)
    return Lists(request, place + 1, items.cpu().numpy()[request, place], score[request, place])


def _whole_catalogue(model: Model, query: Query, k: int) -> Iterator[_Scored]:
    for numbers, scores in score_blocks(model, query):
        yield numbers, None, _without_excluded(query, numbers, scores)


def _without_excluded(query: Query, numbers: Tensor, scores: Tensor) -> Tensor:
    """`scores` [q, V] of the requests `numbers`, with −∞ for the items that may not be listed."""
    size, asked = scores.shape[1], numbers.cpu().numpy()
    if (allowed := query.candidates) is not None:
        theirs = allowed if allowed.ndim == 1 else allowed[asked]
        scores.masked_fill_(torch.tensor(~theirs[..., :size], device=scores.device), -torch.inf)
    if visited := _left_out(query, asked):
        visited = visited.below(size)
        scores[visited.query, visited.item] = -torch.inf
    return scores


def _left_out(query: Query, numbers: Ints) -> Visited | None:
    """The visits of these requests' users, if a visited item may not be listed."""
    timeline = query.timeline
    if timeline.log.repeats and not query.new_only:
        return None
    asked = np.stack([query.sequence[numbers], query.end[numbers]])
    return timeline.visits.before(*torch.tensor(asked, device=timeline.device))


@torch.no_grad()
def _shortlists(model: Model, query: Query, k: int) -> Iterator[_Scored]:
    """One request at a time. Any that gets no shortlist is scored on the whole catalogue."""
    model, device, rest = model.frozen(), query.timeline.device, []
    for ranker, pairs in encoded(model, query, batch_size=64):
        for number, *slot in pairs.tolist():
            at = torch.tensor(slot, device=device)
            among = None if ranker is None else _shortlist(ranker, at, query, number, k)
            if ranker is None or among is None:
                rest.append(number)
            else:
                yield torch.tensor([number], device=device), among, ranker.chosen(at, among)[None]
    if rest:
        numbers = torch.tensor(rest, device=device)
        for some, _, scores in _whole_catalogue(model, query.select(np.array(rest)), k):
            yield numbers[some], None, scores


def _shortlist(ranker: Ranker, slot: Tensor, query: Query, number: int, k: int) -> Tensor | None:
    if (offered := ranker.shortlist(slot)) is None:
        return None
    if (allowed := query.candidates) is not None and allowed.ndim == 2:
        allowed = allowed[number]
    visited = _left_out(query, np.array([number]))
    left_out = visited.item if visited else offered[:0]
    size = query.timeline.catalogue.target_items
    among = narrowed(offered.cpu().numpy(), allowed, left_out.cpu().numpy(), size, k)
    return None if among is None else torch.tensor(among, device=slot.device)


def uses_shortlists(size: int) -> bool:
    return size >= SHORTLIST_FROM


def narrowed(
    offered: Ints | None, allowed: NDArray[np.bool_] | None, left_out: Ints, size: int, k: int
) -> Ints | None:
    """The items to score for a request, or None if too few of those `offered` may be listed.

    A filter that leaves few is the list itself. `size` is the number of the target domain's items.
    """
    if offered is None:
        return None
    among, least = offered, _SPARE * k
    if allowed is not None and np.count_nonzero(allowed) <= SHORTLIST_FROM:
        among, least = np.flatnonzero(allowed), k
    elif allowed is not None:
        among = among[allowed[among]]
    among = among[(among < size) & ~np.isin(among, left_out)]
    return among if len(among) >= least else None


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
