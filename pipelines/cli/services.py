"""The commands that keep running until they are stopped."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from .options import Context, Device, Home, workspace_of


def ui(
    context: Context,
    port: Annotated[int, Option(min=1, max=65534, help="Reports are served on the next.")] = 3000,
    home: Home = None,
) -> None:
    """Dagster's UI and daemon on loopback, with the sensor and the nightly schedule on."""
    from ..ui import serve

    raise typer.Exit(serve(workspace_of(context, home), port))


def serve(
    context: Context,
    datasets: Annotated[
        list[str] | None, Argument(metavar="[DATASET]...", help="Default: all with a champion.")
    ] = None,
    model: Annotated[
        Path | None, Option(metavar="FOLDER", help="An exported model, in place of the champion.")
    ] = None,
    host: Annotated[str, Option(help="Any but loopback needs $NEXTSTOP_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    exact: Annotated[
        bool, Option("--exact", help="Score every item, even in a large catalogue.")
    ] = False,
    device: Device = "cpu",
    home: Home = None,
) -> None:
    """Answer requests over HTTP with each dataset's champion, and take live events."""
    from ...server import run_server

    workspace = workspace_of(context, home)
    run_server(
        workspace, datasets or (), model=model, host=host, port=port, device=device, exact=exact
    )


def worker(
    gpu: Annotated[bool, Option("--gpu", help="Also take the steps of runs on CUDA.")] = False,
) -> None:
    """Take steps from the cluster that $NEXTSTOP_REDIS and $NEXTSTOP_POSTGRES name."""
    from ..cluster import Cluster

    Cluster.required().work(gpu=gpu)
