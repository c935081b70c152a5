"""Whether the sensor tries work again, judged by how its last runs ended."""

from collections.abc import Iterator
from datetime import datetime

import dagster as dg

from ...assets.report import REPORT
from ..plan import Work
from .jobs import FINGERPRINT_TAG, PARTITION_TAG, run_tags
from .partitions import partition_key

CRASHES = 3

_RECENT = 200
_Status = dg.DagsterRunStatus
_INTERRUPTED = {"nextstop/interrupted": "true"}
_REASON_TAG = "dagster/failure_reason"
_SIGNALLED = "UNEXPECTED_TERMINATION"


def why_it_waits(work: Work, instance: dg.DagsterInstance) -> str | None:
    """Why `work` is not worth another try with the same inputs, if it is not."""
    crashes = 0
    for run in _tries(work, instance):
        if not _asked_for(run, work):
            return None
        if run.status == _Status.CANCELED:
            return "was cancelled"
        if run.status != _Status.FAILURE or _INTERRUPTED.items() <= run.tags.items():
            continue
        if not _lost_its_process(run):
            return "failed"
        if (crashes := crashes + 1) == CRASHES:
            return f"lost its process {CRASHES} times, perhaps for lack of memory"
    return None


def was_signalled(run: dg.DagsterRun) -> bool:
    """Whether Ctrl-C or SIGTERM ended it. Dagster records that as a failure."""
    return run.tags.get(_REASON_TAG) == _SIGNALLED


def mark_interrupted(run: dg.DagsterRun, instance: dg.DagsterInstance) -> None:
    """Record that the user stopped the command that ran it, so it says nothing of the work."""
    instance.add_run_tags(run.run_id, _INTERRUPTED)


def mark_interrupted_since(moment: datetime, instance: dg.DagsterInstance) -> None:
    for run in instance.get_runs(dg.RunsFilter(statuses=[_Status.FAILURE], updated_after=moment)):
        if run.tags.get(_REASON_TAG) != "STEP_FAILURE":
            mark_interrupted(run, instance)


def pass_on_cancellation(run_id: str, instance: dg.DagsterInstance) -> None:
    """If the user has cancelled this run, the runs that it was executing are cancelled too."""
    record = instance.get_run_record_by_id(run_id)
    if record and record.dagster_run.status in (_Status.CANCELING, _Status.CANCELED):
        inner = dg.RunsFilter(tags=_INTERRUPTED, updated_after=record.create_timestamp)
        for run in instance.get_runs(inner):
            instance.report_run_canceled(run, f"Run {run_id}, which started it, was cancelled.")


def _lost_its_process(run: dg.DagsterRun) -> bool:
    """A run that fails by itself records a reason. One that is killed has no time to."""
    return _REASON_TAG not in run.tags or was_signalled(run)


def _asked_for(run: dg.DagsterRun, work: Work) -> bool:
    """Work has more assets than before once a run has found a stored result damaged."""
    assets = {key.to_user_string() for key in run.asset_selection or ()} or set(work.assets)
    return run.tags.get(FINGERPRINT_TAG) == work.fingerprint and assets >= set(work.assets)


def _tries(work: Work, instance: dg.DagsterInstance) -> Iterator[dg.DagsterRun]:
    """Its runs, newest first, since any run last built its partition or the data that it reads."""
    keys = [work.dataset, str(partition_key(work.dataset, work.experiment))]
    for run in instance.get_runs(dg.RunsFilter(tags={"dagster/partition": keys}), limit=_RECENT):
        if run.status == _Status.SUCCESS and (work.job == "write_report" or not _only_reports(run)):
            return
        if run.tags.get(PARTITION_TAG) == run_tags(work)[PARTITION_TAG]:
            yield run


def _only_reports(run: dg.DagsterRun) -> bool:
    return run.job_name == "write_report" or run.asset_selection == {dg.AssetKey(REPORT.name)}
