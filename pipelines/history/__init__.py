"""Dagster's instance in the workspace: its settings, its history of runs, and their repair."""

from .erasing import erase_history
from .home import dagster_home, plain_path
from .instance import history_errors, open_instance, repair_history, repair_run_logs
from .liveness import fail_dead_runs, in_flight, run_lock
