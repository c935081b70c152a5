"""The sensors and the nightly schedule."""

import json
from contextlib import suppress
from time import time

import dagster as dg

from ...assets import Workspace
from ...assets.live import Seal
from ...assets.settings import is_name, with_members
from ...assets.stages import attempted
from ...assets.store import Dataset
from ...models import NextstopError
from ..cluster import Cluster
from ..history import fail_dead_runs, in_flight
from ..plan import Work, data_work, experiment_work, repairs, report_work
from .copying import DATASET_TAG, copy_request, copy_sources
from .jobs import asset_definitions, run_request
from .partitions import add_partitions, split_key
from .retrying import why_it_waits
from .sources import observe

# A file must have been left alone this long before the sensor reads it.
SETTLE_SECONDS = 10
_JOBS = list(asset_definitions(on_cluster=Cluster.configured() is not None).jobs or ())


@dg.sensor(minimum_interval_seconds=10, default_status=dg.DefaultSensorStatus.RUNNING)
def observe_sources(context: dg.SensorEvaluationContext) -> dg.SkipReason:
    """Records the versions of each dataset's files and settings, so that what is stale shows."""
    workspace = Workspace.open()
    for name in workspace.names("datasets"):
        with suppress(NextstopError, OSError):  # `on_change` says what is wrong
            if _settled(dataset := workspace.dataset(name)):
                experiments = {*dataset.settings.experiment_names(), *dict(attempted(dataset))}
                add_partitions(context.instance, [name], [])
                observe(context.instance, dataset, experiments)
    return dg.SkipReason("It only observes. The sensor on_change requests the runs.")


@dg.sensor(
    jobs=[*_JOBS, copy_sources],
    minimum_interval_seconds=10,
    default_status=dg.DefaultSensorStatus.RUNNING,
)
def on_change(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Runs what a new or changed file or setting has made stale.

    It leaves alone a dataset with a run in flight, and work that has failed or was cancelled
    with the same inputs. Work that was interrupted or killed is taken up again. It asks a database
    or a bucket for news only when nothing else is due, so that a busy one cannot hold up training.
    """
    workspace, instance = Workspace.open(), context.instance
    names = [name for name in workspace.names("datasets") if is_name(name)]
    add_partitions(
        instance, names, [name for name in workspace.names("experiments") if is_name(name)]
    )
    fail_dead_runs(workspace, instance)
    busy = _busy(instance)
    requests, notes = list[dg.RunRequest](), list[str]()
    polled: dict[str, float] = json.loads(context.cursor or "{}")
    for name in names:
        try:
            if busy & {name, None}:
                notes.append(f"{name}: a run is in flight.")
            else:
                requests += _requests(workspace.dataset(name), instance, polled, notes)
        except (NextstopError, OSError) as error:
            notes.append(str(error))
    cursor = json.dumps(polled) if polled else None
    if requests:
        return dg.SensorResult(run_requests=requests, cursor=cursor)
    return dg.SensorResult(skip_reason=" ".join(notes) or "Nothing is stale.", cursor=cursor)


@dg.schedule(
    job_name="refresh", cron_schedule="0 3 * * *", default_status=dg.DefaultScheduleStatus.RUNNING
)
def nightly() -> dg.RunRequest | dg.SkipReason:
    """At 03:00 UTC, runs what is stale. Unlike the sensor, it takes live events and failed work."""
    workspace = Workspace.open()
    try:
        stale = any(_is_stale(workspace.dataset(name)) for name in workspace.names("datasets"))
    except (NextstopError, OSError):
        stale = True  # the run fails where it can be seen, and still does the other datasets
    return dg.RunRequest() if stale else dg.SkipReason("Nothing is stale.")


def _requests(
    dataset: Dataset, instance: dg.DagsterInstance, polled: dict[str, float], notes: list[str]
) -> list[dg.RunRequest]:
    """The dataset's next runs. `polled` says when each dataset's sources were last asked."""
    if dataset.copy.is_whole():
        if not _settled(dataset):
            notes.append(f"{dataset.name}: a file is still being written.")
            return []
        if due := _due(dataset, instance, notes):
            return [run_request(work, home=str(dataset.workspace.root)) for work in due]
    since = time() - polled.get(dataset.name, 0)
    if not dataset.settings.addresses or 0 <= since < 60 * dataset.settings.poll_minutes:
        return []
    polled[dataset.name] = time()
    return list(filter(None, [copy_request(dataset)]))


def _is_stale(dataset: Dataset) -> bool:
    """Only a new copy shows every change of a database, so remote events always count as stale."""
    experiments = with_members(map(dataset.experiment, dataset.settings.experiment_names()))
    return bool(
        dataset.settings.addresses
        or Seal.of(dataset).is_behind()
        or data_work(dataset)
        or any(experiment_work(dataset, each) for each in experiments)
        or repairs(dataset)
        or report_work(dataset)
    )


def _due(dataset: Dataset, instance: dg.DagsterInstance, notes: list[str]) -> list[Work]:
    """The next step: the data, else the experiments, else their blends, else the report."""

    def untried(works: list[Work | None]) -> list[Work]:
        reasons = {work: why_it_waits(work, instance) for work in works if work}
        add_partitions(instance, [], [w.experiment for w in reasons if w.experiment])
        notes.extend(f"{w} {why}, and waits for a change." for w, why in reasons.items() if why)
        return [work for work, why in reasons.items() if not why]

    experiments = []
    for name in dataset.settings.experiment_names():
        try:
            experiments.append(dataset.experiment(name))
        except NextstopError as error:
            notes.append(str(error))
    experiments = with_members(experiments)
    add_partitions(instance, [], [experiment.name for experiment in experiments])
    if data := data_work(dataset):
        return untried([data])
    return (
        untried([experiment_work(dataset, each) for each in experiments if not each.members])
        or untried([experiment_work(dataset, each) for each in experiments if each.members])
        or untried([experiment_work(dataset, each) for each in repairs(dataset)])
        or untried([report_work(dataset)])
    )


def _settled(dataset: Dataset) -> bool:
    files = [*dataset.event_files, *dataset.content_files.values()]
    return not any(0 <= time() - path.stat().st_mtime < SETTLE_SECONDS for path in files)


def _busy(instance: dg.DagsterInstance) -> set[str | None]:
    """The datasets with a run in flight. None stands for a run over all of them."""
    return {_dataset_of(run) for run in in_flight(instance)}


def _dataset_of(run: dg.DagsterRun) -> str | None:
    partition = run.tags.get("dagster/partition")
    return split_key(partition)[0] if partition else run.tags.get(DATASET_TAG)
