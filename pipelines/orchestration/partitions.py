"""Partitions per dataset, and per dataset and experiment. Keys are added as they appear."""

import warnings

import dagster as dg

from ...assets.store import Task

# Checks per partition are a preview in Dagster; the version range in pyproject.toml covers that.
warnings.filterwarnings("ignore", category=dg.PreviewWarning)
warnings.filterwarnings("ignore", category=dg.BetaWarning)

DATASETS = dg.DynamicPartitionsDefinition(name="dataset")
EXPERIMENTS = dg.DynamicPartitionsDefinition(name="experiment")
PAIRS = dg.MultiPartitionsDefinition({"dataset": DATASETS, "experiment": EXPERIMENTS})


def partition_key(dataset: str, experiment: str | None) -> str:
    if experiment is None:
        return dataset
    return dg.MultiPartitionKey({"dataset": dataset, "experiment": experiment})


def task_partition(task: Task) -> str:
    return partition_key(task.dataset.name, task.experiment.name if task.experiment else None)


def split_key(key: str) -> tuple[str, str | None]:
    """The inverse of `partition_key`. Dagster joins dimensions with a bar, sorted by name."""
    dataset, _, experiment = key.partition("|")
    return dataset, experiment or None


def add_partitions(
    instance: dg.DagsterInstance, datasets: list[str], experiments: list[str]
) -> None:
    for partitions, keys in ((DATASETS, datasets), (EXPERIMENTS, experiments)):
        known = instance.get_dynamic_partitions(str(partitions.name))
        instance.add_dynamic_partitions(
            str(partitions.name), [k for k in dict.fromkeys(keys) if k not in known]
        )
