"""What every request passes through: the rules of access, the limit on its body, and the clock."""

import os
from time import perf_counter

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from . import limits
from .access import refusal
from .logs import log_failure
from .metrics import Metrics
from .problems import problem

# Answers tell of people's movements, so nothing may keep them, or show them inside another site.
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
]
_TOO_LARGE = f"The body is past the limit of {limits.BODY_BYTES:,} bytes."


class Gate:
    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics
        self.token = os.fsencode(token) if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        start, status, headers = perf_counter(), 0, dict(scope["headers"])

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            await send(message)

        refused = refusal(scope["path"], headers, self.token)
        if refused is None and int(headers.get(b"content-length", 0)) > limits.BODY_BYTES:
            refused = problem(413, _TOO_LARGE, "body")
        try:
            await (refused or self.app)(scope, _limited(receive), sending)
        except Exception as error:  # uvicorn would log its message
            log_failure("A request failed", error)
            if not status:
                await problem(500, "The server has failed. See its log.")(scope, receive, sending)
        route = getattr(scope.get("route"), "name", "none")
        return self.metrics.requests.labels(route, status).observe(perf_counter() - start)


def _limited(receive: Receive) -> Receive:
    """A body that comes in chunks does not say how long it is."""
    size = 0

    async def receiving() -> Message:
        nonlocal size
        message = await receive()
        if (size := size + len(message.get("body", b""))) > limits.BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        return message

    return receiving
