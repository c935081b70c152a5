"""Which runs still have a process. Dagster's own status stays as it was after a kill."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import time

import dagster as dg
from filelock import FileLock, Timeout

from ...assets import Workspace

_Status = dg.DagsterRunStatus
# How long a run may be in each status before it holds its lock. A new process loads torch first.
_GRACE_SECONDS = {
    _Status.NOT_STARTED: 180,
    _Status.STARTING: 180,
    _Status.STARTED: 30,
    _Status.CANCELING: 60,
}


def in_flight(instance: dg.DagsterInstance) -> list[dg.DagsterRun]:
    return list(instance.get_runs(dg.RunsFilter(statuses=[_Status.QUEUED, *_GRACE_SECONDS])))


def fail_dead_runs(
    workspace: Workspace, instance: dg.DagsterInstance, *, patient: bool = True
) -> None:
    """Mark as failed each run whose process is gone, or it would block the queue for good.

    Unless `patient`, a run whose process may still be starting counts as gone.
    """
    for record in instance.get_run_records(dg.RunsFilter(statuses=[*_GRACE_SECONDS])):
        run, age = record.dagster_run, time() - record.update_timestamp.timestamp()
        if (patient and age < _GRACE_SECONDS[run.status]) or is_alive(workspace, run.run_id):
            continue
        # It may have ended, and let go of its lock, since the records were read.
        if (now := instance.get_run_by_id(run.run_id)) and now.status == run.status:
            instance.report_run_failed(run, "Its process ended without finishing the run.")


def is_alive(workspace: Workspace, run_id: str) -> bool:
    """Whether a process is executing this run."""
    try:
        with run_lock(workspace, run_id, timeout=0):
            return False
    except Timeout:
        return True


@contextmanager
def run_lock(workspace: Workspace, run_id: str, timeout: float = -1) -> Iterator[None]:
    path = workspace.root / "dagster" / "running" / f"{run_id}.lock"
    with FileLock(path, timeout=timeout):
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
