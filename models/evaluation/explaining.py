"""Why each item of a list is there, and which items are like a given one."""

from contextlib import suppress

import numpy as np
import torch
import torch.nn.functional as F

from ..core import SettingError
from ..data import UNKNOWN_USER, Floats, Ints, Log, Part, Query, Timeline
from ..recommenders import Model, encoded, joined, say_distance, say_popularity
from ..scoring import Scorer
from .lists import Lists, best_items, require_length

# A history needs some time and some behaviour where training had them: noon on a Wednesday.
_SOME_HOUR = 2 * 24 + 12


@torch.no_grad()
def reasons(model: Model, query: Query, lists: Lists) -> list[str]:
    """Explain in words why each item was recommended.

    Args:
        lists: What `best_items` returned for this `model` and `query`.

    Returns:
        One string for each entry of `lists`. It is empty where the model has no explanation.
    """
    found, model, device = [""] * len(lists.item), model.frozen(), query.timeline.device
    for ranker, pairs in encoded(model, query, batch_size=64):
        slot = np.full(len(query.end), -1)
        slot[pairs[:, 0]] = pairs[:, -1]
        entries = np.flatnonzero(slot[lists.sequence] >= 0)
        requests, items = lists.sequence[entries], torch.tensor(lists.item[entries], device=device)
        if not len(entries):
            continue
        if ranker is not None:
            sentences = ranker.reasons(torch.tensor(slot[requests], device=device), items)
        else:
            sentences = _for_strangers(model, query, requests, items)
        for entry, sentence in zip(entries.tolist(), sentences, strict=True):
            found[entry] = sentence
    return found


def _for_strangers(model: Model, query: Query, requests: Ints, items: torch.Tensor) -> list[str]:
    if query.timeline.log.user_content is not None:  # their own features may have ranked the items
        return [""] * len(items)
    popular = [say_popularity(events) for events in model.popularity[items].tolist()]
    if query.position is None or (atlas := model.atlas()) is None:
        return popular
    position = torch.tensor(query.position[requests], device=items.device)
    away = map(say_distance, atlas.km(items, position, items).tolist())
    return list(map(joined, popular, away))


@torch.no_grad()
def similar_items(model: Model, item: int, k: int) -> tuple[Ints, Floats]:
    """Find the k items that are most similar to the item with the number `item`.

    Where the model scores by item embeddings, these are the nearest by cosine. Otherwise they are
    its recommendations for a user whose only event is at that item.

    Returns:
        items: The items' numbers, best first, without `item` itself.
        scores: Their cosines, or the model's scores.

    Raises:
        SettingError: If `k` is below 1, or the model only counts visits.
    """
    require_length(k)
    if not model.relates_items:
        raise SettingError(
            "This model only counts visits, so it knows of no likeness between items. Use one such "
            "as habit or item-knn."
        )
    query = Query.latest(Timeline(_only(item, model), model.popularity.device), new_only=True)
    *_, (scorer, _) = encoded(model.frozen(), query, batch_size=1)
    with suppress(NotImplementedError):
        if isinstance(scorer, Scorer):
            table = scorer.vectors().table
            targets = table[: model.catalogue.target_items]
            cosines = F.cosine_similarity(targets, table[item, None]).double().cpu().numpy()
            best = np.argsort(-cosines, kind="stable")[: k + 1]
            best = best[best != item][:k]
            return best, cosines[best]
    lists = best_items(model, query, k)
    return lists.item, lists.score


def _only(item: int, model: Model) -> Log:
    """A stranger's history of one event."""
    catalogue, one = model.catalogue, np.ones(1, np.int64)
    return Log(
        catalogue,
        offsets=np.array([0, 1]),
        user=one * UNKNOWN_USER,
        item=one * item,
        part=one * Part.HISTORY,
        time=one * 0,
        hour=one * _SOME_HOUR,
        behaviour=one << catalogue.behaviours - 1 if catalogue.behaviours else None,
        user_content=np.zeros((1, catalogue.user_width), np.float32)
        if catalogue.user_width
        else None,
    )
