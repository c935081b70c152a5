"""In words, what `habit`'s score of an item rests on.

For a return, these are the facts about its visits that the attention reads. For a first visit, they
are the terms that lift it most above an average item. Shapes: E (slot, item) entries.
"""

from collections import Counter
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from ...base import joined, say_distance, say_popularity, say_visits
from .discovery import Asked

if TYPE_CHECKING:
    from .scorer import HabitScorer, Reading

_AVERAGE_OF = 64  # items, spread evenly over the catalogue
_LEAST_LIFT = 0.25  # of the score, which is a log probability
_MOST_TERMS = 2
_MOSTLY, _ENOUGH_VISITS = 0.6, 3
_PARTS_OF_DAY = ("nights",) * 5 + ("mornings",) * 7 + ("afternoons",) * 5 + ("evenings",) * 7
_TERMS = {
    "haunts": "near this user's usual places",
    "neighbours": "chosen by people with similar histories",
    "outings": "others chose it together with this user's latest",
    "trends": "chosen by others lately",
    "hours": "chosen by others at this time of day",
    "category": "in a category that this user often chooses",
    "wish": "in a category that people often choose next",
    "sequence": "tends to follow this user's latest items",
}


def reasons(scorer: "HabitScorer", slots: Tensor, items: Tensor) -> list[str]:
    atlas, batch = scorer.recent.atlas, scorer.recent.batch
    different, place = slots.unique(return_inverse=True)
    reading = scorer.read(different).select(place)
    visited = batch.timeline.visits.before(*batch.histories(slots))
    sentences = zip(
        (say_visits(times, places=bool(atlas)) for times in visited.times_at(items).tolist()),
        _of_returns(scorer, slots, items),
        _of_first_visits(scorer, reading, items),
        strict=True,
    )
    found = [
        joined(visits, new) if own is None else ", ".join([visits, *own])
        for visits, own, new in sentences
    ]
    if not atlas:
        return found
    km = atlas.km(batch.item.flatten()[slots], batch.request_position(slots), items)
    return list(map(joined, found, map(say_distance, km.tolist())))


def _of_returns(scorer: "HabitScorer", slots: Tensor, items: Tensor) -> list[list[str] | None]:
    """When each item's remembered visits fell, and after what. None for one that has none."""
    recent, returns = scorer.recent, scorer.parts.returns
    if returns is None:
        return [None] * len(items)
    column, timed = recent.column(slots), "time" in recent.batch.timeline.columns

    def then(values: Tensor) -> Tensor:
        return recent.remembered(values, column, recent.memory).cpu()

    visits = (then(recent.item) == items.cpu()[:, None]) & (then(recent.real) > 0)
    followed = (
        visits & (then(recent.previous) == then(recent.item)[:, -1:]) & (then(recent.opens) == 0)
    )
    hours, weekends = then(recent.moment.hour).long(), then(recent.moment.weekend).long()
    found: list[list[str] | None] = []
    noun = "place" if recent.atlas else "item"
    for theirs, after, hour, weekend in zip(
        visits, followed.sum(1).tolist(), hours, weekends, strict=True
    ):
        phrases = []
        if returns.parts.rhythm and timed:
            phrases += _usual_time(hour[theirs].tolist(), weekend[theirs].tolist())
        if returns.parts.transitions and after > 1:
            phrases.append(f"{after:,} times right after the last {noun}")
        found.append(phrases if theirs.any() else None)
    return found


def _usual_time(hours: list[int], weekends: list[int]) -> list[str]:
    """The narrowest description that fits most of these visits, if there is one."""
    if len(hours) < _ENOUGH_VISITS:
        return []
    parts, days = (
        [_PARTS_OF_DAY[hour] for hour in hours],
        [("weekday", "weekend")[w] for w in weekends],
    )
    both = [f"on {day} {part}" for day, part in zip(days, parts, strict=True)]
    for labels in (both, [f"in the {part}" for part in parts], [f"on {day}s" for day in days]):
        label, count = Counter(labels).most_common(1)[0]
        if count >= _MOSTLY * len(hours):
            return [f"mostly {label}"]
    return []


def _of_first_visits(scorer: "HabitScorer", reading: "Reading", items: Tensor) -> list[str]:
    recent, (crowd, _, _, discovery), slots = scorer.recent, scorer.parts, reading.slots
    size = recent.batch.timeline.catalogue.target_items
    others = torch.arange(0, size, max(size // _AVERAGE_OF, 1), device=items.device)
    both = torch.cat([items[:, None], others.expand(len(items), -1)], 1)
    asked = Asked(
        slots, slots // recent.length, torch.arange(len(slots), device=slots.device), both
    )
    terms = torch.stack(list(discovery.terms(recent, crowd, asked, reading.seen)), 1)
    weights = discovery.term_weights(reading.state)
    shares = (weights @ terms[..., :1]).softmax(1)  # of each sum in the item's score
    weighted = (shares * weights).sum(1).unsqueeze(2) * terms
    parts = list(zip(discovery.groups, weighted.unbind(1), strict=True))
    if discovery.used["category"]:
        parts.append(("wish", discovery.wished(asked, reading.state)))
    if scorer.dot is not None:
        parts.append(("sequence", scorer.dots(scorer.dot, asked)))
    lifts: list[Counter[str]] = [Counter() for _ in items]
    for name, scores in parts:
        if name in (*_TERMS, "popularity"):
            for lift, more in zip(
                lifts, (scores[:, 0] - scores[:, 1:].mean(1)).tolist(), strict=True
            ):
                lift[name] += more
    found = []
    for lift, visitors in zip(lifts, crowd.visitors[items].long().tolist(), strict=True):
        words = _TERMS | {"popularity": say_popularity(visitors, "visitor")}
        largest = (name for name, size in lift.most_common(_MOST_TERMS) if size > _LEAST_LIFT)
        found.append(joined(*map(words.__getitem__, largest)))
    return found
