"""From a checked request to the engine's `Ask`, and from its `Answer` to plain values."""

from math import isnan
from typing import Any

from ..assets.serving import (
    NO_EVENTS,
    Answer,
    Ask,
    Items,
    RequestError,
    in_field,
    passed_over,
    with_records,
)
from ..models.data import Floats, Ints
from .origins import Loaded
from .schemas import ListQuery, ListRequest

_LOST = "The user has no last place to measure within_km from. Give near."


def to_ask(loaded: Loaded, request: ListQuery) -> tuple[Ask, list[str]]:
    """Also returns the warnings for the caller."""
    engine, posted = loaded.engine, request if isinstance(request, ListRequest) else None
    options = engine.options(
        k=request.k,
        at=None if request.at == "" else request.at,
        near=request.near or None,
        within_km=request.within_km,
        category=[name for name in request.category if name] or None,
        candidates=posted.candidates if posted else None,
        exclude=request.exclude or None,
        new_only=request.new_only,
        behaviours=request.behaviours,
        explain=request.explain,
    )
    events, warnings = (
        loaded.follower.histories.get(request.user, NO_EVENTS),
        engine.warnings(options),
    )
    if posted and posted.history is not None:
        with in_field("history"):
            earlier = events if posted.append else NO_EVENTS
            events, unknown = with_records(engine, earlier, posted.history)
        warnings += passed_over(unknown)
    elif posted and posted.append:
        raise RequestError("append adds a history to the stored events, so give one.", "history")
    return Ask(request.user, events, options), warnings


def as_list(items: Items, ask: Ask, answer: Answer, warnings: list[str]) -> dict[str, Any]:
    entries = as_entries(items, answer.items, answer.scores)
    if ask.options.near is not None:
        distances = items.distances_km(ask.options.near, answer.items).tolist()
        for entry, km in zip(entries, distances, strict=True):
            entry["distance_km"] = None if isnan(km) else km
    for entry, reason in zip(entries, answer.reasons or (), strict=False):
        entry["reason"] = reason
    found = {"fallback": answer.fallback, "items": entries}
    if warnings := [*warnings, *[_LOST] * answer.is_lost]:
        found["warnings"] = warnings
    return found


def as_entries(items: Items, numbers: Ints, scores: Floats) -> list[dict[str, Any]]:
    rows = map(items.row, numbers.tolist())
    return [
        {"item_id": row["item_id"], "score": score, **row}
        for row, score in zip(rows, scores.tolist(), strict=True)
    ]
