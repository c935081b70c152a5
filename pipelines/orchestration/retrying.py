"""Whether the sensor tries work again, judged by how its last runs ended."""

from collections.abc import Iterator
from datetime import datetime

import dagster as dg

from ...assets.report import REPORT
from ...assets.serving import CHAMPION
from ..plan import Work
from .jobs import FINGERPRINT_TAG, PARTITION_TAG, progress_tag, run_tags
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
        progress = run.tags.get(progress_tag(work))
        if progress == "done" or not (progress or _asked_for(run, work)):
            return None
        if progress == "failed":
            return "failed"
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
    wanted = {"dagster/partition": keys, progress_tag(work): ["started", "failed", "done"]}
    filters = (dg.RunsFilter(tags={tag: values}) for tag, values in wanted.items())
    records = (record for each in filters for record in instance.get_run_records(each, _RECENT))
    for record in sorted(records, key=lambda record: -record.storage_id):
        run = record.dagster_run
        if run.status == _Status.SUCCESS and (work.job == "write_report" or not _only_reports(run)):
            return
        if progress_tag(work) in run.tags or (
            run.tags.get(PARTITION_TAG) == run_tags(work)[PARTITION_TAG]
        ):
            yield run


def _only_reports(run: dg.DagsterRun) -> bool:
    last = {dg.AssetKey(stage.name) for stage in (CHAMPION, REPORT)}
    return run.job_name == "write_report" or bool(
        run.asset_selection and run.asset_selection <= last
    )
