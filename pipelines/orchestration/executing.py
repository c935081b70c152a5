"""Doing a piece of `Work` now, as a run that the UI shows."""

from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from multiprocessing import get_context
from typing import Any

import dagster as dg

from ...assets import Workspace
from ...assets.store import Key, OnEpoch, Outcome
from ..cluster import Cluster
from ..history import history_errors, open_instance, repair_history
from ..plan import Work
from .events import evaluations
from .jobs import asset_definitions, cluster_job, log_level, run_request
from .origin import from_code_location
from .partitions import add_partitions, partition_key
from .resources import listening
from .retrying import mark_interrupted, was_signalled

_RUNS_AT_ONCE = 16


def execute(
    work: Work, instance: dg.DagsterInstance, on_epoch: OnEpoch | None, **options: Any
) -> str | None:
    """Do `work` as a run that the UI shows. Returns why it failed, if it did.

    A run cannot go on if its history is damaged or replaced under it, so it gets a second try.
    """
    workspace = Workspace.open(options.get("home"))
    with history_errors(workspace):
        try:
            failure = _execute(work, instance, on_epoch, options)
        except Exception:  # the work's own errors are in `failure`, so this is Dagster's
            repair_history(workspace)
        else:
            if not (failure and repair_history(workspace)):
                return failure
        with open_instance(workspace) as reopened:
            return _execute(work, reopened, on_epoch, options)


def _execute(
    work: Work, instance: dg.DagsterInstance, on_epoch: OnEpoch | None, options: dict[str, Any]
) -> str | None:
    add_partitions(instance, [work.dataset], [work.experiment] if work.experiment else [])
    request = run_request(work, **options)
    common: dict[str, Any] = {
        "run_config": {**request.run_config, **log_level("CRITICAL")},
        "instance": instance,
        "asset_selection": request.asset_selection,
        "raise_on_error": False,
    }
    if Cluster.configured():
        sent = dg.build_reconstructable_job(
            cluster_job.__module__, cluster_job.__name__, (work.job,), None, instance.root_directory
        )
        tags = {**request.tags, **_partition_tags(work)}
        with from_code_location(instance, work.job):
            return _cause(dg.execute_job(sent, tags=tags, **common), instance)
    job = asset_definitions(on_cluster=False).resolve_job_def(work.job)
    with listening(on_epoch), from_code_location(instance, work.job):
        key, tags = request.partition_key, dict(request.tags)
        return _cause(job.execute_in_process(partition_key=key, tags=tags, **common), instance)


def execute_together(
    works: list[Work], instance: dg.DagsterInstance, options: dict[str, Any]
) -> Iterator[tuple[Work, str | None]]:
    """`execute` each, in the order in which they end. Dagster's runs cannot share a process."""
    add_partitions(instance, [w.dataset for w in works], [str(w.experiment) for w in works])
    (context := get_context("forkserver")).set_forkserver_preload([__name__])
    with ProcessPoolExecutor(_RUNS_AT_ONCE, context) as pool:
        try:
            sent = {pool.submit(execute_apart, work, None, options): work for work in works}
            yield from ((sent[done], done.result()) for done in as_completed(sent))
        finally:
            pool.shutdown(cancel_futures=True)


def execute_apart(work: Work, on_epoch: OnEpoch | None, options: dict[str, Any]) -> str | None:
    """`execute`, in a process that has no instance of its own yet."""
    with open_instance(Workspace.open(options["home"])) as instance:
        return execute(work, instance, on_epoch, **options)


def record_failed_checks(instance: dg.DagsterInstance, outcomes: dict[Key, list[Outcome]]) -> None:
    """Record failed checks in a run. Without one, Dagster takes each check's result only once."""

    @dg.op(out={})
    def failed_checks() -> Iterator[dg.AssetCheckEvaluation]:
        for key, checks in outcomes.items():
            faults = [outcome for outcome in checks if outcome.fault]
            yield from evaluations(key.asset, partition_key(key.dataset, key.experiment), faults)

    @dg.job
    def check_stored() -> None:
        failed_checks()

    check_stored.execute_in_process(log_level("CRITICAL"), instance)


def _partition_tags(work: Work) -> dict[str, str]:
    tags = {"dagster/partition": str(partition_key(work.dataset, work.experiment))}
    if work.experiment:
        tags["dagster/partition/dataset"] = work.dataset
        tags["dagster/partition/experiment"] = work.experiment
    return tags


def _cause(
    result: dg.ExecuteInProcessResult | dg.JobExecutionResult, instance: dg.DagsterInstance
) -> str | None:
    """Why a run failed. Dagster also turns Ctrl-C into a failure, so that is raised again."""
    if result.success:
        return None
    if was_signalled(result.dagster_run):
        mark_interrupted(result.dagster_run, instance)
        raise KeyboardInterrupt
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            return str(failure.user_failure_data.description)
        return failure.error_display_string
    last = result.all_events[-1]
    error = getattr(last.event_specific_data, "error", None)
    return str(error.message).strip().splitlines()[0] if error else str(last.message)
