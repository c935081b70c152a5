"""The stages as Dagster's assets and jobs, with the sensor and the schedule."""

from .automation import nightly, on_change, refresh
from .executing import execute, execute_together, record_failed_checks
from .jobs import asset_definitions
from .links import DEFAULT_PORT, HOST, REPORTS_VARIABLE, move_links, url_of
from .retrying import mark_interrupted_since
