"""Events that arrive while a server runs: their log, and how they become rows of `raw_events`.

A server that has loaded a stored `raw_events` keeps up with the log like this:

    log = open_log(workspace.root, name)
    cursor = log.cursor_of(raw.facts)
    ...
    changes = log.since(cursor)      # before each request, or every so often
    changes.events                   # to add to the users' histories
    user_id in changes.forgotten     # whose history to drop
    cursor = changes.cursor
"""

from .erasing import erase_events
from .event import MAX_TEXT, EventError, LiveEvent
from .forgotten import FORGOTTEN_ID, Forgotten
from .log import Changes, EventLog, LogError
from .opening import POSTGRES_VARIABLE, has_log, open_log
from .rows import AFTER_THE_FILES, LiveRows
from .sealing import Seal, renew_copy, seal
