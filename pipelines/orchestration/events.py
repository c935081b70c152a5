"""What Dagster records of an asset's step, for ops that build or check results outside one."""

from collections.abc import Iterable, Iterator
from typing import Any

import dagster as dg

from ...assets.report import REPORT
from ...assets.serving import CHAMPION
from ...assets.stages import data_stages, experiment_stages
from ...assets.store import CheckError, Materialized, Outcome, Stage, Task
from ..plan import Work
from .metadata import data_version, describe
from .partitions import add_partitions, partition_key, task_partition
from .resources import Options, epoch_reporter
from .sources import VERSION_TAG, observe
from .stage_assets import dependencies, outcomes_of, severity

_STAGES = {each.name: each for each in (*data_stages(), *experiment_stages(), CHAMPION, REPORT)}


def build(work: Work, context: dg.OpExecutionContext) -> Iterator[Any]:
    """Materialize the assets of `work`, and yield the events that their own steps would have."""
    instance, options = context.instance, context.resources.options
    if not work.experiment:  # the run's device is for its experiments
        options = Options(home=options.home)
    partition = partition_key(work.dataset, work.experiment)
    tasks = options.tasks(partition, epoch_reporter(context.log), work.seeds)
    experiments = [work.experiment] if work.experiment else []
    add_partitions(instance, [work.dataset], experiments)
    observe(instance, tasks[0].dataset, experiments)
    for stage in (_STAGES[name] for name in work.assets):
        try:
            done = [(task, stage.materialize(task)) for task in tasks]
        except CheckError as error:
            yield from evaluations(stage.name, partition, error.outcomes)
            raise
        yield _materialization(instance, stage, done)
        yield from evaluations(stage.name, partition, outcomes_of(stage, done[0][1]))


def _materialization(
    instance: dg.DagsterInstance, stage: Stage, done: list[tuple[Task, Materialized]]
) -> dg.AssetMaterialization:
    """Its tags name the last event of each asset above, by which Dagster tells if it is stale."""
    tags = {VERSION_TAG: data_version(done), "dagster/code_version": str(stage.version)}
    for key in dependencies(stage):
        last = instance.get_latest_data_version_record(key)
        name, event = key.to_user_string(), last and last.asset_event
        version = (event.tags or {}).get(VERSION_TAG) if event else None
        tags[f"dagster/input_data_version/{name}"] = version or "INITIAL"
        tags[f"dagster/input_event_pointer/{name}"] = str(last.storage_id) if last else "NULL"
    partition = task_partition(done[0][0])
    return dg.AssetMaterialization(stage.name, None, describe(stage, done), partition, tags)


def evaluations(
    asset: str, partition: str, outcomes: Iterable[Outcome]
) -> Iterator[dg.AssetCheckEvaluation]:
    for outcome in outcomes:
        name, fault = outcome
        metadata = {"fault": dg.MetadataValue.text(fault)} if fault else {}
        yield dg.AssetCheckEvaluation(
            dg.AssetKey(asset),
            name,
            not fault,
            metadata,
            partition=partition,
            severity=severity(_STAGES[asset], outcome),
        )
