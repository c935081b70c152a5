"""Reading a user's files, as people really save them, into typed events."""

from .batches import (
    batch_numbers,
    count_distinct,
    in_batches,
    in_batches_of_users,
    length,
    row_counts,
    scan,
    summed_up,
    write_batches,
)
from .behaviours import (
    HAS_SOME_BEHAVIOUR,
    count_behaviours,
    distinct_sets,
    mark_targets,
    merge_sets,
    vocabulary,
)
from .clock import hour_of_week
from .columns import count_named, folded
from .database import connect
from .delimited import StrayQuoteError
from .domains import ITEM, assign_domains, names_target, side_of
from .events import EVENT, duplicate_rows, duplicates, read_events, store_events
from .file import File
from .formats import is_delimited, open_source
from .frames import numbered, repeated, stable_order
from .given_frames import Frame, called, is_frame, write_frame
from .guessing import guess_settings, require_known_behaviours, with_date_order
from .limits import ROW_LIMIT, require_rows
from .numbers import as_number
from .parquet import reading_notes
from .parsed import PARSED_FILES, Parser
from .paths import data_files, file_digest, find_files, partition_folders, require_local
from .rows import BadValuesError, MisreadError
from .tables import PLACE, SIDES, Side, read_places, read_table
from .times import parse_times
from .zones import one_clock_warnings, with_local_hours
