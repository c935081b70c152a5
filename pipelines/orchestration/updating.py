"""The jobs `refresh` and `train`, which take datasets from their files to their reports.

An asset job is bound to one partition, so these are made of ops: one for the data, one for each
experiment, and one for the reports. Each passes its failures on, and the last fails with them all.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from ...assets.adding import dataset_names
from ...models import NextstopError
from ...models.training import TRIALS_AT_ONCE
from ..cluster import Cluster
from ..interrupts import interrupts_held_in_libraries
from ..plan import Work, by_seed, data_work, experiment_work, repairs, report_work, search_works
from ..request import Request
from .events import build
from .jobs import executor, progress_tag
from .overrides import override_fields, overrides_of
from .resources import REFRESH_OPTIONS, no_outputs

_OPTIONS = {"options"}
_PLAN: dict[str, dg.Out | dg.DynamicOut] = {
    "experiments": dg.DynamicOut(),
    "datasets": dg.Out(description="Those whose data is fresh."),
    "failures": dg.Out(),
}


def updating_jobs() -> list[dg.JobDefinition]:
    """`refresh` and `train`. The second has the settings of every plug-in, so it loads them all."""
    schema = {
        "dataset": dg.Field(str, description="One of the workspace's datasets."),
        "experiment": dg.Field(str, description="MODEL, MODEL+SAMPLER, or the name of a file."),
        "seeds": dg.Field(int, is_required=False, description="How many, from 0."),
        "trials": dg.Field(int, is_required=False, description="Tune it with this many trials."),
        **override_fields(),
    }

    @dg.op(out=_PLAN, required_resource_keys=_OPTIONS, config_schema=schema)
    def choose_experiment(context: dg.OpExecutionContext) -> Iterator[Any]:
        """Name the experiment after its overrides, and build its data if that is stale."""
        config, workspace = context.op_config, context.resources.options.workspace()
        try:
            dataset = workspace.dataset(config["dataset"])
            overrides = overrides_of(config, dataset.experiment(config["experiment"]).recipe)
            name = "@".join([config["experiment"], *overrides])
            request = Request([name], seeds=config.get("seeds"), trials=config.get("trials"))
            request.resolve(dataset)
        except NextstopError as error:
            raise dg.Failure(str(error), allow_retries=False) from None
        context.log.info(f"The experiment is {name}.")
        yield from _prepare(context, [dataset.name], request)

    return [
        _job(
            "refresh", run_what_is_stale, "Bring every dataset, experiment and report up to date."
        ),
        _job("train", choose_experiment, "Train one experiment with any settings, and report it."),
    ]


def _job(name: str, first: dg.OpDefinition, description: str) -> dg.JobDefinition:
    on_cluster = Cluster.configured() is not None
    outputs = dg.fs_io_manager.configured({}) if on_cluster else no_outputs

    @dg.job(
        name=name,
        description=description,
        executor_def=executor(on_cluster=on_cluster),
        resource_defs={"options": REFRESH_OPTIONS, "io_manager": outputs},
    )
    def job() -> None:
        experiments, datasets, failures = first()
        write_reports(datasets, failures, experiments.map(train_experiment).collect())

    return job


@dg.op(out=_PLAN, required_resource_keys=_OPTIONS, config_schema={})
def run_what_is_stale(context: dg.OpExecutionContext) -> Iterator[Any]:
    """Build the data that is stale, and find the experiments that are."""
    yield from _prepare(context, (), Request())


@dg.op(required_resource_keys=_OPTIONS, config_schema={})
@interrupts_held_in_libraries()
def train_experiment(context: dg.OpExecutionContext, work: Work) -> list[str]:
    """Train, rank and recommend. Each epoch's loss is logged."""
    return _perform(context, work)


@dg.op(required_resource_keys=_OPTIONS, config_schema={})
@interrupts_held_in_libraries()
def write_reports(
    context: dg.OpExecutionContext, datasets: list[str], of_data: list[str], trained: list[Any]
) -> None:
    """Choose each dataset's champion, and report. It fails if anything in the run has."""
    failures = [*of_data, *(failure for of_one in trained for failure in of_one)]
    for name in datasets:
        try:
            dataset = context.resources.options.workspace().dataset(name)
            failures += _perform(context, report_work(dataset))
        except (NextstopError, OSError) as error:
            failures.append(str(error))
    if failures:
        raise dg.Failure("\n".join(failures), allow_retries=False)


def _prepare(
    context: dg.OpExecutionContext, names: Sequence[str], request: Request
) -> Iterator[Any]:
    """The outputs of `_PLAN`."""
    works, ready, failures = _build_data(context, names, request)
    for number, work in enumerate(works):
        label = re.sub(r"\W+", "_", f"{number} {work}")
        yield dg.DynamicOutput(work, label, "experiments")
    yield dg.Output(ready, "datasets")
    yield dg.Output(failures, "failures")


@interrupts_held_in_libraries()
def _build_data(
    context: dg.OpExecutionContext, names: Sequence[str], request: Request
) -> tuple[list[Work], list[str], list[str]]:
    """Returns the experiments' work, the datasets whose data is now fresh, and any failures."""
    workspace, works, ready, failures = context.resources.options.workspace(), [], [], []
    for name in dataset_names(workspace, list(names)):
        try:
            dataset = workspace.dataset(name)
            experiments, _ = request.resolve(dataset)
            if failed := _perform(context, data_work(dataset)):
                failures += failed
                continue
            if not request.experiments:
                experiments += repairs(dataset, besides=experiments)
            if Cluster.configured():
                works += search_works(dataset, experiments, TRIALS_AT_ONCE)
                experiments = by_seed(experiments)
            works += [work for each in experiments if (work := experiment_work(dataset, each))]
            ready.append(name)
        except (NextstopError, OSError) as error:
            failures.append(str(error))
    return works, ready, failures


def _perform(context: dg.OpExecutionContext, work: Work | None) -> list[str]:
    """Do `work`, and tell the sensor how it went. Returns its failure, if it has one."""
    if work is None:
        return []
    failures = []
    context.instance.add_run_tags(context.run_id, {progress_tag(work): "started"})
    try:
        for event in build(work, context):
            context.log_event(event)
    except Exception as error:  # even a bug in one model must not stop the other experiments
        failures.append(f"{work}: {error}")
        context.log.error(failures[0], exc_info=not isinstance(error, NextstopError | OSError))
    progress = "failed" if failures else "done"
    context.instance.add_run_tags(context.run_id, {progress_tag(work): progress})
    return failures
