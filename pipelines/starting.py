"""Starting a process quickly. This module must import nothing heavy."""

import gc
from importlib import import_module


def collect_rarely() -> None:
    """Imports make a million objects that live to the end. Collecting among them takes seconds."""
    gc.set_threshold(50_000)


def import_and_call(module: str, function: str, *arguments: object) -> None:
    """What a new process runs, so that it collects rarely while it imports `module`."""
    collect_rarely()
    getattr(import_module(module), function)(*arguments)
