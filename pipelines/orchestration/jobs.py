"""The three partitioned jobs, and how a piece of `Work` becomes a run of one."""

from functools import cache
from typing import Any

import dagster as dg

from ...assets.store import digest
from ..plan import Work
from .partitions import partition_key
from .resources import DATASET_OPTIONS, Options, no_outputs
from .sources import SOURCES
from .stage_assets import DATA_ASSETS, EXPERIMENT_ASSETS, REPORT_ASSETS

PARTITION_TAG = "nextstop/partition"
FINGERPRINT_TAG = "nextstop/fingerprint"

_JOBS = [
    dg.define_asset_job("prepare_data", DATA_ASSETS, description="Read, filter and split."),
    dg.define_asset_job("run_experiment", EXPERIMENT_ASSETS, description="Train, rank, recommend."),
    dg.define_asset_job(
        "write_report", REPORT_ASSETS, description="Choose the champion, and compare."
    ),
]


def executor(*, on_cluster: bool) -> dg.ExecutorDefinition:
    if on_cluster:
        from .workers import cluster_executor

        return cluster_executor
    # A run's steps form a chain, so a process for each would only add its start-up time.
    return dg.in_process_executor


@cache
def asset_definitions(*, on_cluster: bool) -> dg.Definitions:
    def given(options: object, jobs: list[Any]) -> dg.Definitions:
        return dg.Definitions(
            assets=[*SOURCES.values(), *DATA_ASSETS, *EXPERIMENT_ASSETS, *REPORT_ASSETS],
            jobs=jobs,
            resources={"options": options, "io_manager": no_outputs},
            executor=executor(on_cluster=on_cluster),
        )

    # An asset job takes the resources of its definitions, so other options need other ones.
    narrow = given(DATASET_OPTIONS, _JOBS)
    jobs = [j if j.name == "run_experiment" else narrow.resolve_job_def(j.name) for j in _JOBS]
    return given(Options(), jobs)


def cluster_job(name: str) -> dg.JobDefinition:
    """What a worker calls to find a step's code."""
    return asset_definitions(on_cluster=True).resolve_job_def(name)


def run_request(work: Work, **options: Any) -> dg.RunRequest:
    """The run that does `work`. `options` are those of `Options`; it gets those that it reads."""
    key = partition_key(work.dataset, work.experiment)
    if work.experiment:
        config = {**options, "seeds": list(work.seeds)}
    else:
        config = {"home": options.get("home")}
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


def progress_tag(work: Work) -> str:
    """A run that does many pieces of work keeps here how far it came: started, failed or done."""
    return f"nextstop/work/{digest([str(work), work.fingerprint])}"
