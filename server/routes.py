"""The routes of the API. They return bytes, so FastAPI does not check and copy each answer."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import to_json

from ..assets.serving import RequestError, in_field
from . import limits, schemas
from .answers import as_entries, as_list, to_ask
from .queries import QueryReader
from .service import BATCH, Service

_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schemas.Refusal, "description": "Refused. `loc` names the field at fault."},
    503: {"model": schemas.Refusal, "description": "The live events are out of reach. Try again."},
}
_LIST_QUERY, _SIMILAR_QUERY = QueryReader(schemas.ListQuery), QueryReader(schemas.SimilarQuery)


class Services(dict[str, Service]):
    """By the dataset's name. An unknown one is answered with 404."""

    def __missing__(self, _: str) -> Service:
        raise HTTPException(404, f"No such dataset is served. There is {', '.join(self)}.")


async def recommend(request: Request) -> Response:
    """One user's list. Every filter applies before the top k are taken."""
    service, query = _service(request), _LIST_QUERY(request)
    loaded = await service.current()
    ask, warnings = to_ask(loaded, query)
    answer = await service.answer(loaded, ask)
    return _json({"model": loaded.name, **as_list(loaded.engine.items, ask, answer, warnings)})


async def recommend_many(request: Request, body: schemas.ListRequests) -> Response:
    """Many lists from one model, each with its own history, candidates and exclusions."""
    service, results = _service(request), []
    if sum(each.k for each in body.requests) > limits.ENTRIES:
        message = f"The lists would pass the limit of {limits.ENTRIES:,} items in all. Lower k."
        raise RequestError(message, "requests")
    loaded = await service.current()
    for start in range(0, len(body.requests), BATCH):  # other callers get their turns in between
        asks = []
        for number, each in enumerate(body.requests[start : start + BATCH], start):
            with in_field("requests", number):
                asks.append(to_ask(loaded, each))
        answers = await asyncio.gather(*(service.answer(loaded, ask) for ask, _ in asks))
        results += [
            {"user": ask.user, **as_list(loaded.engine.items, ask, answer, warnings)}
            for (ask, warnings), answer in zip(asks, answers, strict=True)
        ]
    return _json({"model": loaded.name, "results": results})


async def similar(request: Request) -> Response:
    """The items that are most like one."""
    loaded, query = _service(request).loaded, _SIMILAR_QUERY(request)
    found = await asyncio.to_thread(loaded.engine.similar, query.item, query.k)
    return _json({"model": loaded.name, "items": as_entries(loaded.engine.items, *found)})


async def add_events(request: Request, body: schemas.NewEvents) -> Response:
    """Store all of these events, or none. They are durable, and in use, once this answers.

    An event that is sent again is passed over.
    """
    new = await _service(request).add_events(body.events)
    return _json({"received": len(body.events), "new": new})


async def datasets(request: Request) -> Response:
    """What is being served."""
    services: Services = request.app.state.services
    return _json(
        {"datasets": [{"dataset": n, "model": s.loaded.name} for n, s in services.items()]}
    )


async def health() -> Response:
    """It answers once every model is loaded, and needs no token."""
    return _json({"status": "ok"})


async def metrics(request: Request) -> Response:
    """Counts and times, for Prometheus."""
    registry = request.app.state.metrics.registry
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


def add_routes(app: FastAPI) -> None:
    names = {"type": "string", "enum": list(app.state.services)}
    dataset = {"name": "dataset", "in": "path", "required": True, "schema": names}
    table: list[tuple[str, str, Callable[..., Any], type, QueryReader[Any] | None]] = [
        ("GET", "recommendations", recommend, schemas.OneList, _LIST_QUERY),
        ("POST", "recommendations", recommend_many, schemas.ManyLists, None),
        ("GET", "similar", similar, schemas.Neighbours, _SIMILAR_QUERY),
        ("POST", "events", add_events, schemas.Stored, None),
    ]
    for method, path, route, answer, query in table:
        app.add_api_route(
            f"/v1/{{dataset}}/{path}",
            route,
            methods=[method],
            response_model=answer,
            responses=_REFUSALS,
            openapi_extra={"parameters": [dataset, *(query.parameters if query else ())]},
        )
    app.add_api_route("/v1", datasets, response_model=schemas.Datasets)
    app.add_api_route("/healthz", health, response_model=schemas.Health)
    app.add_api_route("/metrics", metrics, response_class=PlainTextResponse)


def _service(request: Request) -> Service:
    services: Services = request.app.state.services
    return services[request.path_params["dataset"]]


def _json(content: Mapping[str, object]) -> Response:
    return Response(to_json(content), media_type="application/json")
