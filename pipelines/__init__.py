"""Dagster's definitions, the command line, and the commands that run work through Dagster.

What `__all__` names is public, and so is the module `definitions`. Each of these imports only from
those below it:

    cli/             the commands' flags, and what they print
    commands/, ui/   the commands as functions
    orchestration/   Dagster's assets, jobs, sensors and schedule
    history/         Dagster's instance in the workspace
    cluster/         the services and workers of several machines
    plan, request    what is stale, and what a command is about
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .commands import (
        Checked,
        Erased,
        Observer,
        Summary,
        check,
        forget,
        inventory,
        pack,
        run,
        unpack,
    )
    from .plan import Work
    from .request import Request
    from .ui import serve

__all__ = [
    "Checked",
    "Erased",
    "Observer",
    "Request",
    "Summary",
    "Work",
    "check",
    "forget",
    "inventory",
    "pack",
    "run",
    "serve",
    "unpack",
]

_MODULES = {"Request": "request", "Work": "plan", "serve": "ui"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """A name is imported when it is first used, so that `nextstop --help` loads no torch."""
        if name in __all__:
            return getattr(import_module(f".{_MODULES.get(name, 'commands')}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
