"""Every refusal has one form, which names the field at fault."""

import json
from collections.abc import Iterable, Mapping, Sequence

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from ..assets.live import EventError, LogError
from ..assets.serving import RequestError
from ..models import SettingError
from .logs import log

_SHOWN = 10
_LONGEST = 2000


def problem(status: int, message: str, *field: str | int) -> Response:
    return _problems(status, [(field, message)])


def handle_problems(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):
            return problem(415, "Send JSON, as application/json.", "header", "Content-Type")
        # FastAPI's own answer repeats the input, which may be megabytes or not be valid JSON.
        return _problems(422, ((each["loc"], each["msg"]) for each in error.errors()[:_SHOWN]))

    @app.exception_handler(SettingError)
    async def unanswerable(request: Request, error: SettingError) -> Response:
        if not isinstance(error, RequestError):  # it is the model that cannot do this
            return problem(422, str(error), "path", "dataset")
        return problem(
            422, str(error), "query" if request.method == "GET" else "body", *error.field
        )

    @app.exception_handler(EventError)
    async def bad_event(_: Request, error: EventError) -> Response:
        return problem(422, str(error), "body", "events", error.index, *filter(None, [error.field]))

    @app.exception_handler(LogError)
    async def unavailable(_: Request, error: LogError) -> Response:
        log.error("%s", error)
        message = "The live events cannot be stored now. It is safe to send them again."
        return _problems(503, [((), message)], {"Retry-After": "1"})

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        field = ["body"] if error.status_code in (400, 413) else ["path"]
        return _problems(error.status_code, [(field, error.detail)], error.headers)


def _problems(
    status: int,
    found: Iterable[tuple[Sequence[str | int], str]],
    headers: Mapping[str, str] | None = None,
) -> Response:
    detail = [{"loc": list(field), "msg": message[:_LONGEST]} for field, message in found]
    return Response(json.dumps({"detail": detail}), status, headers, "application/json")
