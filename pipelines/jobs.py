"""The three partitioned jobs, and how a piece of `Work` becomes a run of one."""

import shutil
import sqlite3
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from functools import cache
from importlib.resources import files
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dagster as dg
from filelock import FileLock
from sqlalchemy.exc import DBAPIError

from ..assets.stage import OnEpoch
from ..assets.workspace import Workspace
from ..models import NextstopError
from ..models.files import replacing
from .cluster import Cluster
from .partitions import DATASETS, EXPERIMENTS, partition_key
from .plan import Work
from .resources import Options, listening
from .stage_assets import DATA_ASSETS, EXPERIMENT_ASSETS, REPORT_ASSET

PARTITION_TAG = "nextstop/partition"
FINGERPRINT_TAG = "nextstop/fingerprint"
_RUNS_AT_ONCE = 16

JOBS = [
    dg.define_asset_job("prepare_data", DATA_ASSETS, description="Read, filter and split."),
    dg.define_asset_job("run_experiment", EXPERIMENT_ASSETS, description="Train, rank, recommend."),
    dg.define_asset_job("write_report", [REPORT_ASSET], description="Compare the experiments."),
]


@cache
def asset_definitions(*, on_cluster: bool = False) -> dg.Definitions:
    # A run's steps form a chain, so a process for each would only add its start-up time.
    executor = dg.in_process_executor
    if on_cluster:
        from .cluster.executor import cluster_executor

        executor = cluster_executor
    return dg.Definitions(
        assets=[*DATA_ASSETS, *EXPERIMENT_ASSETS, REPORT_ASSET],
        jobs=JOBS,
        resources={"options": Options()},
        executor=executor,
    )


def cluster_job(name: str) -> dg.JobDefinition:
    """What a worker calls to find a step's code."""
    return asset_definitions(on_cluster=True).resolve_job_def(name)


def dagster_home(workspace: Workspace) -> Path:
    return workspace.root / "dagster" / ("cluster" if Cluster.configured() else "")


@contextmanager
def _history_errors() -> Iterator[None]:
    try:
        yield
    except (DBAPIError, sqlite3.Error) as error:
        raise NextstopError(
            f"Dagster cannot write its history: {getattr(error, 'orig', error)}. Is the disk full? "
            "Stored results are unharmed."
        ) from error


@_history_errors()
def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    """Dagster's state, kept in the workspace so that the command line and the UI share it."""
    folder, on_cluster = dagster_home(workspace), Cluster.configured() is not None
    settings = files(__package__).joinpath("cluster/" * on_cluster + "dagster.yaml")
    with FileLock(folder / "setup.lock"):  # two first runs must not both create its tables
        if not (folder / "dagster.yaml").exists():
            with replacing(folder / "dagster.yaml") as draft:
                draft.write_bytes(settings.read_bytes())
        if not (on_cluster or (folder / "history").exists()):
            _create_tables(folder)
        return dg.DagsterInstance.from_config(str(folder))


def _create_tables(folder: Path) -> None:
    """Beside their place, since Dagster cannot go on from half of them."""
    with TemporaryDirectory(dir=folder) as draft:
        shutil.copy(folder / "dagster.yaml", draft)
        with dg.DagsterInstance.from_config(draft) as instance:
            _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
        for name in ("schedules", "history"):
            if Path(draft, name).exists() and not (folder / name).exists():
                Path(draft, name).rename(folder / name)


def add_partitions(
    instance: dg.DagsterInstance, datasets: list[str], experiments: list[str]
) -> None:
    for partitions, keys in ((DATASETS, datasets), (EXPERIMENTS, experiments)):
        known = instance.get_dynamic_partitions(str(partitions.name))
        instance.add_dynamic_partitions(
            str(partitions.name), [k for k in dict.fromkeys(keys) if k not in known]
        )


def run_request(work: Work, **options: Any) -> dg.RunRequest:
    """The run that does `work`. `options` are those of `Options`."""
    key = partition_key(work.dataset, work.experiment)
    config = {**options, "seeds": list(work.seeds)}
    return dg.RunRequest(
        job_name=work.job,
        partition_key=key,
        asset_selection=[dg.AssetKey(name) for name in work.assets],
        run_config={"resources": {"options": {"config": config}}, **log_level("INFO")},
        tags=run_tags(work),
    )


def log_level(level: str) -> dict[str, Any]:
    """Run config for what reaches the terminal. The UI shows every event whatever it says."""
    return {"loggers": {"console": {"config": {"log_level": level}}}}


def run_tags(work: Work) -> dict[str, str]:
    return {
        PARTITION_TAG: f"{work.job} {partition_key(work.dataset, work.experiment)}",
        FINGERPRINT_TAG: work.fingerprint,
    }


@_history_errors()
def execute(
    work: Work, instance: dg.DagsterInstance, on_epoch: OnEpoch | None, **options: Any
) -> str | None:
    """Do `work` as a run that the UI shows. Returns why it failed, if it did."""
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
            __name__, "cluster_job", (work.job,), None, instance.root_directory
        )
        return _cause(
            dg.execute_job(sent, tags={**request.tags, **_partition_tags(work)}, **common)
        )
    job = asset_definitions().resolve_job_def(work.job)
    with listening(on_epoch):
        return _cause(
            job.execute_in_process(partition_key=request.partition_key, tags=request.tags, **common)
        )


def execute_together(
    works: list[Work], instance: dg.DagsterInstance, options: dict[str, Any]
) -> Iterator[tuple[Work, str | None]]:
    """`execute` each, in the order in which they end. Dagster's runs cannot share a process."""
    add_partitions(instance, [w.dataset for w in works], [str(w.experiment) for w in works])
    (context := get_context("forkserver")).set_forkserver_preload([__name__])
    with ProcessPoolExecutor(_RUNS_AT_ONCE, context) as pool:
        try:
            sent = {pool.submit(_execute_apart, work, options): work for work in works}
            yield from ((sent[done], done.result()) for done in as_completed(sent))
        finally:
            pool.shutdown(cancel_futures=True)


def _execute_apart(work: Work, options: dict[str, Any]) -> str | None:
    with open_instance(Workspace.open(options["home"])) as instance:
        return execute(work, instance, None, **options)


def _partition_tags(work: Work) -> dict[str, str]:
    tags = {"dagster/partition": str(partition_key(work.dataset, work.experiment))}
    if work.experiment:
        tags["dagster/partition/dataset"] = work.dataset
        tags["dagster/partition/experiment"] = work.experiment
    return tags


def _cause(result: dg.ExecuteInProcessResult | dg.JobExecutionResult) -> str | None:
    """Why a run failed. Dagster also turns Ctrl-C into a failure, so that is raised again."""
    if result.success:
        return None
    if result.dagster_run.tags.get("dagster/failure_reason") == "UNEXPECTED_TERMINATION":
        raise KeyboardInterrupt
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            return str(failure.user_failure_data.description)
        return failure.error_display_string
    last = result.all_events[-1]
    error = getattr(last.event_specific_data, "error", None)
    return str(error.message).strip().splitlines()[0] if error else str(last.message)
