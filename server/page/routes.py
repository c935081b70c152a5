"""The page's files, and the two routes that only it calls. They are no part of the public API."""

import asyncio
from collections.abc import Mapping
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, FastAPI, HTTPException, Query, Response
from pydantic_core import to_json

from .. import limits
from ..service import Service
from .content import history_of, overview

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# The page loads nothing but its own files, and the browser refuses to let a script parse any text
# as HTML. So an id or a name can only ever be shown as text.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)

Text = Annotated[str, Query(max_length=limits.TEXT)]


def add_page(app: FastAPI, services: Mapping[str, Service]) -> None:
    static = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}
    router = APIRouter(include_in_schema=False)

    @router.get("/")
    async def page() -> Response:
        return await page_file("index.html")

    @router.get("/page/{name}")
    async def page_file(name: str) -> Response:
        if name not in static:
            raise HTTPException(404, "Not Found")
        kind = _TYPES[name.rpartition(".")[2]]
        return Response(static[name], headers={"Content-Security-Policy": _POLICY}, media_type=kind)

    @router.get("/page/{dataset}/overview")
    async def page_overview(dataset: str) -> Response:
        return _json(await asyncio.to_thread(overview, await services[dataset].current()))

    @router.get("/page/{dataset}/history")
    async def page_history(dataset: str, user: Text = "", at: Text = "") -> Response:
        return _json(history_of(await services[dataset].current(), user.strip(), at))

    app.include_router(router)


def _json(content: object) -> Response:
    return Response(to_json(content, inf_nan_mode="null"), media_type="application/json")
