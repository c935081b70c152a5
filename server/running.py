"""`nextstop serve`: chooses what to serve, and listens."""

import gc
import logging
import os
import socket
from collections.abc import Sequence
from pathlib import Path

import torch
import uvicorn
from threadpoolctl import threadpool_limits

from ..assets import Workspace
from ..assets.serving import champion
from ..assets.settings import is_name, require_name
from ..models import NextstopError, SettingError
from .access import TOKEN_VARIABLE, is_loopback
from .application import create_app
from .logs import log
from .origins import Origin

_GRACE_SECONDS = 10
# Longer than the idle time of the usual load balancers, so that it is they who close a connection.
_KEEP_ALIVE_SECONDS = 75


def run_server(
    workspace: Workspace,
    datasets: Sequence[str] = (),
    *,
    model: str | Path | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    device: str = "cpu",
    exact: bool = False,
) -> None:
    """Serve recommendations over HTTP, and take live events, as `nextstop serve` does.

    It blocks until SIGINT or SIGTERM, and then gives requests in flight 10 seconds to finish. If
    `$NEXTSTOP_TOKEN` is set, callers must send it as a bearer token, except to `/healthz`.

    Args:
        datasets: The datasets whose champions are served. By default, all that have one.
        model: The folder of an exported model, to serve in place of the champions. It is served
            under the one name in `datasets`, or else under the folder's name.
        host: The address to listen on. Any but loopback needs `$NEXTSTOP_TOKEN`.
        port: The port to listen on. 0 takes any free one. The address is printed.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for CUDA where it is available.
        exact: Always score every item. Otherwise, from 20,000 items on, a model with a retrieval
            index scores only the candidates from that index, and a list may miss an item.

    Raises:
        SettingError: If `host` is not loopback and there is no token, or a dataset is unknown.
        NextstopError: If `datasets` is empty and none has a champion, or the port cannot be bound.
    """
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    if token is None and not is_loopback(host):
        raise SettingError(
            f"{host} is not loopback, so other machines could read people's movements. Set "
            f"{TOKEN_VARIABLE} to a long, random secret, which callers send as a bearer token."
        )
    logging.basicConfig(format="%(asctime)s %(message)s")
    log.setLevel(logging.INFO)
    folder = None if model is None else Path(model).absolute()
    names = _with_champions(workspace, datasets) if folder is None else [_name(folder, datasets)]
    origins = [Origin(workspace, name, folder, device, exact) for name in names]
    with _bound(host, port) as listener:
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(1)  # a request is too small to be worth waking others for
            threadpool_limits(1, "blas")
        gc.freeze()  # or every full collection would walk through all that has been imported
        config = uvicorn.Config(
            create_app(origins, token),
            ws="none",
            access_log=False,  # an address holds a user and a position
            log_level="warning",
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        listener.listen(config.backlog)
        name = f"[{host}]" if ":" in host else host
        print(f"Listening on http://{name}:{listener.getsockname()[1]}", flush=True)
        uvicorn.Server(config).run([listener])


def _name(export: Path, datasets: Sequence[str]) -> str:
    if len(datasets) > 1 or not (datasets or is_name(export.name)):
        raise SettingError("With --model, give one DATASET as the name to serve it under.")
    return require_name("a dataset", datasets[0] if datasets else export.name)


def _with_champions(workspace: Workspace, datasets: Sequence[str]) -> list[str]:
    names = [workspace.dataset(name).name for name in dict.fromkeys(datasets)]
    for name in () if datasets else filter(is_name, workspace.names("datasets")):
        if champion(workspace, name):
            names.append(name)
        else:
            log.warning("Warning: %s has no champion yet, and is not served.", name)
    if not names:
        raise NextstopError(
            f"No dataset in {workspace.root} has a champion yet. `nextstop run` chooses one, and "
            "in an empty workspace adds a demo."
        )
    return names


def _bound(host: str, port: int) -> socket.socket:
    """A port that is taken is found before any model is loaded. Callers are refused until then."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise NextstopError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port."
        ) from error
    return listener
