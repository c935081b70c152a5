"""Erases a user from the live events, and marks them so that they stay out."""

from contextlib import closing
from pathlib import Path

from .forgotten import user_digest
from .log import Entry
from .opening import local_entries, open_entries
from .sealing import Seal


def erase_events(root: Path, dataset: str, user_id: str) -> int:
    """Returns how many events they had. Servers learn of it from their next `since`."""
    Seal(root, dataset).require_reachable()
    mark = Entry.mark(user_digest(user_id))
    with closing(open_entries(root, dataset)) as entries:
        count = entries.erase(mark)
    if entries.is_shared and (local := local_entries(root, dataset)):
        with closing(local):
            local.erase(mark)
    return count
