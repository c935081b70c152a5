"""A dataset's files and settings as source assets.

A source's data version is a digest of all that one stage reads besides the stages above it. So
Dagster shows that stage as unsynced exactly when the source has made it stale.
"""

from collections.abc import Collection
from contextlib import suppress

import dagster as dg

from ...assets import stages
from ...assets.store import Dataset, Stage, Task, digest
from ...models import NextstopError
from .partitions import DATASETS, PAIRS, task_partition

VERSION_TAG = "dagster/data_version"


def _source(
    name: str, description: str, partitions: dg.PartitionsDefinition = DATASETS
) -> dg.AssetSpec:
    return dg.AssetSpec(
        name, description=description, group_name="sources", partitions_def=partitions
    )


# The stage that reads each source → that source.
SOURCES = {
    stages.RAW_EVENTS: _source("event_files", "The files of events, and how they are read."),
    stages.FILTERED_SEQUENCES: _source("filter_settings", "The dataset's table `filter`."),
    stages.SPLITS: _source("split_settings", "The dataset's table `split`, and `repeats`."),
    stages.CONTENT_FEATURES: _source("content_files", "The files that describe items and users."),
    stages.TRAINED_MODEL: _source("experiment_settings", "Model, sampler, loss, training.", PAIRS),
    stages.RECOMMENDATIONS: _source("list_settings", "The dataset's `top_k` and `refit`."),
}


def observe(instance: dg.DagsterInstance, dataset: Dataset, experiments: Collection[str]) -> None:
    """Record which sources of the dataset and of these experiments have changed."""
    for stage, source in SOURCES.items():
        for name in experiments if source.partitions_def is PAIRS else [None]:
            with suppress(NextstopError, OSError):  # the run that needs it says what is wrong
                task = Task(dataset, dataset.experiment(name) if name else None)
                _observe(instance, source.key, stage, task)


def _observe(instance: dg.DagsterInstance, key: dg.AssetKey, stage: Stage, task: Task) -> None:
    partition, tags = task_partition(task), {VERSION_TAG: digest(stage.inputs(task))}
    wanted = dg.AssetRecordsFilter(key, asset_partitions=[partition])
    last = [each.asset_observation for each in instance.fetch_observations(wanted, 1).records]
    if not any(each and each.tags == tags for each in last):
        files = task.dataset.event_files if stage is stages.RAW_EVENTS else []
        metadata = {"files": "\n".join(map(str, files))} if files else None
        instance.report_runless_asset_event(
            dg.AssetObservation(key, partition=partition, metadata=metadata, tags=tags)
        )
