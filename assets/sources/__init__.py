"""Reading a user's files, as people really save them, into typed events."""

from .behaviours import count_behaviours, merge_sets, vocabulary, with_some_behaviour
from .columns import folded
from .database import connect
from .domains import ITEM, names_target
from .events import EVENT, duplicates, read_events
from .file import File
from .frames import numbered, repeated, stable_order
from .guessing import guess_settings, with_date_order
from .limits import ROW_LIMIT
from .numbers import as_number
from .paths import file_digest, find_files
from .rows import BadValuesError
from .tables import PLACE, SIDES, Side, read_table
from .zones import one_clock_warnings, with_local_hours
