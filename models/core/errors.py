"""The errors that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches

_LISTED = 50


class NextstopError(Exception):
    """A failure whose message gives the cause and the remedy. It is shown without a traceback."""


class SettingError(NextstopError, ValueError):
    """A setting that is unknown, out of range or at odds with another."""


class DamagedError(NextstopError):
    """A file that nextstop wrote is missing, or is no longer what was written."""


def unknown(kind: str, name: str, known: Iterable[str]) -> SettingError:
    """The error for a misspelt name, with the nearest known one."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    shown = ", ".join(names[:_LISTED]) + " and more" * (len(names) > _LISTED)
    return SettingError(f"Unknown {kind} {name!r}.{hint} Known: {shown or 'none'}.")
