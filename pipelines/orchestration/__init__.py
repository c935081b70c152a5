"""The stages as Dagster's assets and jobs, with the sensors and the schedule."""

from .automation import nightly, observe_sources, on_change
from .copying import copy_sources
from .executing import execute, execute_together, record_failed_checks
from .jobs import asset_definitions
from .links import DEFAULT_PORT, HOST, REPORTS_VARIABLE, move_links, url_of
from .origin import CODE_LOCATION
from .retrying import mark_interrupted_since
from .side_by_side import execute_side_by_side
from .updating import updating_jobs
