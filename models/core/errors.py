"""The errors that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches

_LISTED = 50


class NextstopError(Exception):
    """The base class of the errors that a user can fix, such as bad input or a damaged file.

    Its message gives the cause and the remedy. The command line shows it without a traceback.
    """


class SettingError(NextstopError, ValueError):
    """A setting or an argument is unknown, out of range or in conflict with another.

    It is both a `NextstopError` and a `ValueError`.
    """


class DamagedError(NextstopError):
    """A file that nextstop wrote is missing, or is no longer what was written."""


def unknown(kind: str, name: str, known: Iterable[str]) -> SettingError:
    """The error for a misspelt name, with the nearest known one."""
    names = sorted(known)
    nearest = get_close_matches(name.lower(), names, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    shown = ", ".join(names[:_LISTED]) + " and more" * (len(names) > _LISTED)
    return SettingError(f"Unknown {kind} {name!r}.{hint} Known: {shown or 'none'}.")
