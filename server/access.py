"""Who may call: with a token, whoever sends it; without one, only this machine's own programs."""

import re
from base64 import b64decode
from contextlib import suppress
from functools import lru_cache
from hmac import compare_digest
from ipaddress import ip_address

from starlette.responses import Response

from .problems import problem

TOKEN_VARIABLE = "NEXTSTOP_TOKEN"

_OPEN_PATH = "/healthz"
_HOST = re.compile(rb"(?:\[([\da-fA-F:]+)\]|([\w.-]+))(?::\d+)?")
# A browser asks for a password when it meets the second, and then sends it with every request.
_CHALLENGES = ("Bearer", 'Basic realm="nextstop", charset="UTF-8"')


@lru_cache(maxsize=16)
def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


def refusal(path: str, headers: dict[bytes, bytes], token: bytes | None) -> Response | None:
    """The answer to a request that may not come in, or None if it may."""
    host = headers.get(b"host", b"")
    if token is None:
        # Another site's name can be made to point at this machine.
        named = _HOST.fullmatch(host)
        if not (named and is_loopback((named[1] or named[2]).decode())):
            return _forbidden("Host", f"Without {TOKEN_VARIABLE}, call this server as localhost.")
    elif path == _OPEN_PATH:
        return None
    else:
        scheme, _, credentials = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"bearer" and compare_digest(credentials.strip(), token):
            return None
        if not (scheme.lower() == b"basic" and compare_digest(_password(credentials), token)):
            return _unauthorized()
    # A browser would send another site's requests here too, with any password that it holds.
    origin = headers.get(b"origin")
    if origin is not None and origin.partition(b"://")[2].lower() != host.lower():
        return _forbidden("Origin", "Pages of other sites may not call this server.")
    return None


def _password(credentials: bytes) -> bytes:
    with suppress(ValueError):
        return b64decode(credentials).partition(b":")[2]
    return b""


def _forbidden(header: str, message: str) -> Response:
    return problem(403, message, "header", header)


def _unauthorized() -> Response:
    message = (
        "Send the server's token as `Authorization: Bearer TOKEN`, or as a browser's password."
    )
    response = problem(401, message, "header", "Authorization")
    for challenge in _CHALLENGES:
        response.headers.append("WWW-Authenticate", challenge)
    return response
