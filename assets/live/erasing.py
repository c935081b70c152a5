"""Erases a user from the live events, and marks them so that they stay out."""

from contextlib import closing

from ..store import Dataset
from .forgotten import user_digest
from .log import Entry
from .opening import local_entries, open_log
from .sealing import require_reachable


def erase_events(dataset: Dataset, user_id: str) -> int:
    """Returns how many events they had. Servers learn of it from their next `since`."""
    require_reachable(dataset)
    root, digest = dataset.workspace.root, user_digest(user_id)
    with closing(open_log(root, dataset.name, dataset.settings)) as log:
        count = log.entries.erase(Entry.mark(digest))
        if log.is_shared and (local := local_entries(root, dataset.name)):
            with closing(local):
                local.erase(Entry.mark(digest))
    return count
