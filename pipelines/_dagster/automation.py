"""The sensor, the nightly schedule, and the main job that brings everything up to date."""

from collections.abc import Iterator
from time import time

import dagster as dg

from ...assets import Workspace
from ...assets._settings.toml import is_name
from ...assets._workspace import Dataset
from ...models import NextstopError
from .._plan import Work, data_work, experiment_work, report_work
from .._request import Request
from .._runner import Runner
from .jobs import FINGERPRINT_TAG, JOBS, PARTITION_TAG, run_request, run_tags
from .partitions import add_partitions, split_key
from .resources import is_alive

# A file must have been left alone this long before the sensor reads it.
SETTLE_SECONDS = 10
# A run takes its lock just after it starts.
_GRACE_SECONDS = 30
_Status = dg.DagsterRunStatus
_UNFINISHED = [_Status.QUEUED, _Status.NOT_STARTED, _Status.STARTING, _Status.STARTED]


@dg.op(required_resource_keys={"options"})
def run_what_is_stale(context: dg.OpExecutionContext) -> None:
    """The same as `nextstop run`. Each partition's work is a run of its own."""
    options = context.resources.options
    runner = Runner(options.workspace(), device=options.device, instance=context.instance)
    summary = runner.run((), Request())
    context.log.info(f"Done: {', '.join(map(str, summary.done)) or 'nothing was stale'}")
    if summary.failures:
        raise dg.Failure("\n".join(summary.failures))


@dg.job(
    description="Bring every dataset, experiment and report up to date.",
    executor_def=dg.in_process_executor,
)
def refresh() -> None:
    run_what_is_stale()


@dg.sensor(jobs=JOBS, minimum_interval_seconds=10, default_status=dg.DefaultSensorStatus.RUNNING)
def on_change(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Runs what a new or changed file or setting has made stale.

    It leaves alone a dataset with a run in flight, and work that has failed or was cancelled
    with the same inputs.
    """
    workspace, instance = Workspace.open(), context.instance
    names = [name for name in workspace.names("datasets") if is_name(name)]
    add_partitions(
        instance, names, [name for name in workspace.names("experiments") if is_name(name)]
    )
    busy = _busy(workspace, instance)
    requests, notes = [], list[str]()
    for name in names:
        try:
            if busy & {name, None}:
                notes.append(f"{name}: a run is in flight.")
            elif not _settled(dataset := workspace.dataset(name)):
                notes.append(f"{name}: a file is still being written.")
            else:
                requests += [
                    run_request(work, home=str(workspace.root))
                    for work in _due(dataset, instance, notes)
                ]
        except (NextstopError, OSError) as error:
            notes.append(str(error))
    if requests:
        return dg.SensorResult(run_requests=requests)
    return dg.SensorResult(skip_reason=" ".join(notes) or "Nothing is stale.")


@dg.schedule(
    job=refresh, cron_schedule="0 3 * * *", default_status=dg.DefaultScheduleStatus.RUNNING
)
def nightly() -> dg.RunRequest | dg.SkipReason:
    """At 03:00 UTC, runs whatever is stale. Unlike the sensor, it tries failed work again."""
    workspace = Workspace.open()
    try:
        stale = any(_is_stale(workspace.dataset(name)) for name in workspace.names("datasets"))
    except (NextstopError, OSError):
        stale = True  # the run fails where it can be seen, and still does the other datasets
    return dg.RunRequest() if stale else dg.SkipReason("Nothing is stale.")


def _is_stale(dataset: Dataset) -> bool:
    experiments = map(dataset.experiment, dataset.settings.experiment_names())
    return bool(
        data_work(dataset)
        or any(experiment_work(dataset, each) for each in experiments)
        or report_work(dataset)
    )


def _due(dataset: Dataset, instance: dg.DagsterInstance, notes: list[str]) -> list[Work]:
    """The next step: the data, else the experiments, else the report."""

    def untried(works: list[Work | None]) -> list[Work]:
        failed = [work for work in works if work and _gave_up(work, instance)]
        notes.extend(f"{work} failed, and waits for a change." for work in failed)
        return [work for work in works if work and work not in failed]

    experiments = []
    for name in dataset.settings.experiment_names():
        try:
            experiments.append(dataset.experiment(name))
        except NextstopError as error:
            notes.append(str(error))
    add_partitions(instance, [], [experiment.name for experiment in experiments])
    if data := data_work(dataset):
        return untried([data])
    return untried([experiment_work(dataset, each) for each in experiments]) or untried(
        [report_work(dataset)]
    )


def _gave_up(work: Work, instance: dg.DagsterInstance) -> bool:
    runs = instance.get_runs(
        dg.RunsFilter(tags={PARTITION_TAG: run_tags(work)[PARTITION_TAG]}), limit=1
    )
    ended_badly = runs and runs[0].status in (_Status.FAILURE, _Status.CANCELED)
    return bool(ended_badly and runs[0].tags.get(FINGERPRINT_TAG) == work.fingerprint)


def _settled(dataset: Dataset) -> bool:
    files = [*dataset.event_files, *dataset.content_files.values()]
    return not any(0 <= time() - path.stat().st_mtime < SETTLE_SECONDS for path in files)


def _busy(workspace: Workspace, instance: dg.DagsterInstance) -> set[str | None]:
    """The datasets with a run in flight. None stands for a run over all of them."""
    return {_dataset_of(run) for run in _in_flight(workspace, instance)}


def _dataset_of(run: dg.DagsterRun) -> str | None:
    partition = run.tags.get("dagster/partition")
    return split_key(partition)[0] if partition else None


def _in_flight(workspace: Workspace, instance: dg.DagsterInstance) -> Iterator[dg.DagsterRun]:
    """Unfinished runs. One whose process is gone is marked failed, or it would block the queue."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run, started = record.dagster_run, record.start_time
        if started and time() - started > _GRACE_SECONDS and not is_alive(workspace, run.run_id):
            instance.report_run_failed(run, "Its process ended without finishing the run.")
        else:
            yield run
