"""The three partitioned jobs, and how a piece of `Work` becomes a run of one."""

from functools import cache
from importlib.resources import files
from typing import Any

import dagster as dg
from filelock import FileLock

from ..assets.stage import OnEpoch
from ..assets.workspace import Workspace
from ..models.files import replacing
from .partitions import DATASETS, EXPERIMENTS, partition_key
from .plan import Work
from .resources import Options, listening
from .stage_assets import DATA_ASSETS, EXPERIMENT_ASSETS, REPORT_ASSET

PARTITION_TAG = "nextstop/partition"
FINGERPRINT_TAG = "nextstop/fingerprint"

JOBS = [
    dg.define_asset_job("prepare_data", DATA_ASSETS, description="Read, filter and split."),
    dg.define_asset_job("run_experiment", EXPERIMENT_ASSETS, description="Train, rank, recommend."),
    dg.define_asset_job("write_report", [REPORT_ASSET], description="Compare the experiments."),
]


@cache
def asset_definitions() -> dg.Definitions:
    return dg.Definitions(
        assets=[*DATA_ASSETS, *EXPERIMENT_ASSETS, REPORT_ASSET],
        jobs=JOBS,
        resources={"options": Options()},
        # A run's steps form a chain, so a process for each would only add its start-up time.
        executor=dg.in_process_executor,
    )


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    """Dagster's state, kept in the workspace so that the command line and the UI share it."""
    folder = workspace.root / "dagster"
    with FileLock(folder / "setup.lock"):  # two first runs must not both create its tables
        if not (folder / "dagster.yaml").exists():
            with replacing(folder / "dagster.yaml") as draft:
                draft.write_bytes(files(__package__).joinpath("dagster.yaml").read_bytes())
        return dg.DagsterInstance.from_config(str(folder))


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


def execute(
    work: Work, instance: dg.DagsterInstance, on_epoch: OnEpoch | None, **options: Any
) -> str | None:
    """Do `work` in this process, as a run that the UI shows. Returns why it failed, if it did."""
    add_partitions(instance, [work.dataset], [work.experiment] if work.experiment else [])
    request = run_request(work, **options)
    job = asset_definitions().resolve_job_def(work.job)
    with listening(on_epoch):
        result = job.execute_in_process(
            run_config={**request.run_config, **log_level("CRITICAL")},
            instance=instance,
            partition_key=request.partition_key,
            asset_selection=request.asset_selection,
            tags=request.tags,
            raise_on_error=False,
        )
    return None if result.success else _cause(result)


def _cause(result: dg.ExecuteInProcessResult) -> str:
    """Why a run failed. Dagster also turns Ctrl-C into a failure, so that is raised again."""
    if result.dagster_run.tags.get("dagster/failure_reason") == "UNEXPECTED_TERMINATION":
        raise KeyboardInterrupt
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            return str(failure.user_failure_data.description)
        return failure.error_display_string
    return str(result.all_events[-1].message)
