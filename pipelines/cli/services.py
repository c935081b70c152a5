"""The commands that keep running until they are stopped."""

from typing import Annotated

import typer
from typer import Option

from .options import Context, Home, workspace_of


def ui(
    context: Context,
    port: Annotated[int, Option(min=1, max=65534, help="Reports are served on the next.")] = 3000,
    home: Home = None,
) -> None:
    """Dagster's UI and daemon on loopback, with the sensor and the nightly schedule on."""
    from ..ui import serve

    raise typer.Exit(serve(workspace_of(context, home), port))


def worker(
    gpu: Annotated[bool, Option("--gpu", help="Also take the steps of runs on CUDA.")] = False,
) -> None:
    """Take steps from the cluster that $NEXTSTOP_REDIS and $NEXTSTOP_POSTGRES name."""
    from ..cluster import Cluster

    Cluster.required().work(gpu=gpu)
