"""Refuses a host that is too old, before anything else is imported.

A pack carries this library to a host where no installer has checked its requirements. So this file
must run on any Python 3, and on any version of torch.
"""

import re
import sys
from importlib import import_module

# The same lower bounds as in pyproject.toml.
PYTHON = (3, 11)
PACKAGES = {"torch": (2, 13), "numpy": (2, 0), "scipy": (1, 15), "safetensors": (0, 5)}


def _dotted(version: "tuple[int, ...]") -> str:
    return ".".join(map(str, version))


def unmet() -> "list[str]":
    """What is missing or too old here."""
    if sys.version_info < PYTHON:
        return [f"Python {_dotted(PYTHON)} or later, not {_dotted(sys.version_info[:2])}"]
    found = []
    for name, least in PACKAGES.items():
        try:
            version = str(import_module(name).__version__)
        except ImportError as error:
            found.append(f"{name} {_dotted(least)} or later ({error})")
            continue
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < least:
            found.append(f"{name} {_dotted(least)} or later, not {version}")
    return found


if _unmet := unmet():
    _message = f"nextstop needs {', and '.join(_unmet)}. Upgrade, or choose another host."
    # While `python -m` is still importing the package, sys.argv[0] is "-m".
    raise SystemExit(f"Error: {_message}") if sys.argv[:1] == ["-m"] else ImportError(_message)
