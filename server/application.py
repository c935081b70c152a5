"""Puts the server together."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from importlib import metadata

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from .gate import Gate
from .metrics import Metrics
from .origins import Origin
from .page import add_page
from .problems import handle_problems
from .routes import Services, add_routes
from .service import Service


def create_app(origins: Sequence[Origin], token: str | None = None) -> FastAPI:
    """Load the models. `app.state.services` then maps each dataset's name to its `Service`."""
    metrics = Metrics()
    services = Services({origin.dataset: Service(origin, metrics) for origin in origins})

    @asynccontextmanager
    async def following(_: FastAPI) -> AsyncIterator[None]:
        loops = (loop for s in services.values() for loop in (s.follow_log(), s.follow_model()))
        tasks = list(map(asyncio.create_task, loops))
        yield
        for task in tasks:
            task.cancel()

    app = FastAPIOffline(
        title="nextstop",
        summary="What next, for this person, here, now?",
        version=metadata.version("nextstop"),
        redoc_url=None,
        lifespan=following,
        redirect_slashes=False,
        # OpenTelemetry would record each request's address, which holds a user and a position.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.services, app.state.metrics = services, metrics
    add_routes(app)
    add_page(app, services)
    handle_problems(app)
    app.add_middleware(Gate, token=token, metrics=metrics)
    if token:
        schema = app.openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"], schema["paths"]["/healthz"]["get"]["security"] = [{"token": []}], []
    return app
