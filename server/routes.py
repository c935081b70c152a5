"""The routes of the API."""

import asyncio
from collections.abc import Mapping
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Path, Query, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic_core import to_json

from ..assets.serving import RequestError, in_field
from . import limits, schemas
from .answers import as_entries, as_list, to_ask
from .metrics import Metrics
from .service import BATCH, Service

_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schemas.Refusal, "description": "Refused. `loc` names the field at fault."},
    503: {"model": schemas.Refusal, "description": "The live events are out of reach. Try again."},
}


class Services(dict[str, Service]):
    """By the dataset's name. An unknown one is answered with 404."""

    def __missing__(self, _: str) -> Service:
        raise HTTPException(404, f"No such dataset is served. There is {', '.join(self)}.")


def add_routes(app: FastAPI, services: Services, metrics: Metrics) -> None:
    """Routes return bytes that are ready, so FastAPI does not check and copy each answer."""
    Dataset = Annotated[str, Path(json_schema_extra={"enum": list(services)})]  # noqa: N806

    @app.get("/v1/{dataset}/recommendations", response_model=schemas.OneList, responses=_REFUSALS)
    async def recommend(dataset: Dataset, query: Annotated[schemas.ListQuery, Query()]) -> Response:
        """One user's list. Every filter applies before the top k are taken."""
        service = services[dataset]
        loaded = await service.current()
        ask, warnings = to_ask(loaded, query)
        answer = await service.answer(loaded, ask)
        return _json({"model": loaded.name, **as_list(loaded.engine.items, ask, answer, warnings)})

    @app.post(
        "/v1/{dataset}/recommendations", response_model=schemas.ManyLists, responses=_REFUSALS
    )
    async def recommend_many(dataset: Dataset, body: schemas.ListRequests) -> Response:
        """Many lists from one model, each with its own history, candidates and exclusions."""
        service, requests, results = services[dataset], body.requests, []
        if sum(request.k for request in requests) > limits.ENTRIES:
            message = f"The lists would pass the limit of {limits.ENTRIES:,} items in all. Lower k."
            raise RequestError(message, "requests")
        loaded = await service.current()
        for start in range(0, len(requests), BATCH):  # other callers get their turns in between
            asks = []
            for number, request in enumerate(requests[start : start + BATCH], start):
                with in_field("requests", number):
                    asks.append(to_ask(loaded, request))
            answers = await asyncio.gather(*(service.answer(loaded, ask) for ask, _ in asks))
            results += [
                {"user": ask.user, **as_list(loaded.engine.items, ask, answer, warnings)}
                for (ask, warnings), answer in zip(asks, answers, strict=True)
            ]
        return _json({"model": loaded.name, "results": results})

    @app.get("/v1/{dataset}/similar", response_model=schemas.Neighbours, responses=_REFUSALS)
    async def similar(
        dataset: Dataset, query: Annotated[schemas.SimilarQuery, Query()]
    ) -> Response:
        """The items that are most like one."""
        loaded = services[dataset].loaded
        found = await asyncio.to_thread(loaded.engine.similar, query.item, query.k)
        return _json({"model": loaded.name, "items": as_entries(loaded.engine.items, *found)})

    @app.post("/v1/{dataset}/events", response_model=schemas.Stored, responses=_REFUSALS)
    async def add_events(dataset: Dataset, body: schemas.NewEvents) -> Response:
        """Store all of these events, or none. They are durable, and in use, once this answers.

        An event that is sent again is passed over.
        """
        new = await services[dataset].add_events(body.events)
        return _json({"received": len(body.events), "new": new})

    @app.get("/v1", response_model=schemas.Datasets, responses=_REFUSALS)
    async def datasets() -> Response:
        """What is being served."""
        served = [{"dataset": name, "model": each.loaded.name} for name, each in services.items()]
        return _json({"datasets": served})

    @app.get("/healthz", response_model=schemas.Health)
    async def health() -> Response:
        """It answers once every model is loaded, and needs no token."""
        return _json({"status": "ok"})

    @app.get("/metrics", response_class=PlainTextResponse)
    async def prometheus() -> Response:
        """Counts and times, for Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)


def _json(content: Mapping[str, object]) -> Response:
    return Response(to_json(content), media_type="application/json")
