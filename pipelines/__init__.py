"""Dagster's definitions, the command line, and the commands that run work through Dagster.

What `__all__` names is public, and so is the module `definitions`. Every module that begins with an
underscore is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._checking import Checked, check
    from ._listing import inventory
    from ._plan import Work
    from ._request import Request
    from ._runner import Observer, Summary
    from ._running import pack, run, unpack
    from ._ui import serve

__all__ = [
    "Checked",
    "Observer",
    "Request",
    "Summary",
    "Work",
    "check",
    "inventory",
    "pack",
    "run",
    "serve",
    "unpack",
]

_MODULES = {
    "_checking": ("Checked", "check"),
    "_listing": ("inventory",),
    "_plan": ("Work",),
    "_request": ("Request",),
    "_runner": ("Observer", "Summary"),
    "_running": ("pack", "run", "unpack"),
    "_ui": ("serve",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """A name is imported when it is first used, so that `nextstop --help` loads no torch."""
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
