"""The command line. Each command imports what it needs when it runs, so `--help` is quick."""

import atexit
import gc
import sys
import warnings
from importlib import metadata
from io import TextIOWrapper
from typing import Annotated

import typer
from typer import Option

from ..interrupts import interrupts_held_in_libraries, repeat_lost_interrupts
from ..starting import collect_rarely
from . import building, champions, forgetting, inspecting, publishing, recommending, services
from .options import Context, Home

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

# A command is a plain function. `--help` lists them in this order.
app.command()(building.add)
app.command()(building.run)
app.command()(building.check)
app.command()(building.clean)
app.command()(forgetting.forget)
app.command()(services.ui)
app.command()(inspecting.query)
app.command()(publishing.table)
app.command()(publishing.charts)
app.command()(recommending.recommend)
app.command()(recommending.similar)
app.command()(recommending.export)
app.command()(champions.promote)
app.command()(champions.rollback)
app.command()(champions.unpin)
app.command()(services.serve)
app.command()(services.worker)
app.command("list")(inspecting.list_)
app.command()(building.pack)
app.command()(building.unpack)


def _version(asked: bool) -> None:
    if asked:
        print(f"nextstop {metadata.version('nextstop')}")
        raise typer.Exit


@app.callback()
def _options(
    context: Context,
    home: Home = None,
    version: Annotated[bool, Option("--version", callback=_version, help="Print it.")] = False,
) -> None:
    """Trained recommenders, a fair comparison and top-k lists from a log of check-ins."""
    context.obj = home


def main() -> None:
    collect_rarely()
    atexit.register(gc.freeze)
    repeat_lost_interrupts()
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may lack a user's letters
    try:
        with interrupts_held_in_libraries():
            app()
    except Exception as error:
        from ...models import NextstopError
        from ..console import say

        if not isinstance(error, NextstopError | OSError):
            raise
        say(f"Error: {error}", "red")
        sys.exit(1)
