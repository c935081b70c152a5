"""Reading a user's files, as people really save them, into typed events."""

from .behaviours import count_behaviours, mark_targets, merge_sets, vocabulary, with_some_behaviour
from .clock import hour_of_week
from .columns import folded
from .database import connect
from .domains import ITEM, assign_domains, names_target, side_of
from .events import EVENT, duplicates, read_events
from .file import File
from .formats import is_delimited, open_source
from .frames import numbered, repeated, stable_order
from .guessing import guess_settings, with_date_order
from .limits import ROW_LIMIT
from .numbers import as_number
from .paths import file_digest, find_files
from .rows import BadValuesError
from .tables import PLACE, SIDES, Side, read_places, read_table
from .zones import one_clock_warnings, with_local_hours
