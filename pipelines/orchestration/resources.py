"""What a run is given: the workspace with its options, and somewhere to report progress."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from logging import Logger
from pathlib import Path

import dagster as dg

from ...assets import Workspace
from ...assets.stages import TRIAL
from ...assets.store import Key, OnEpoch, Task
from ...models import EpochLog, NextstopError, Recipe, SettingError
from ..cluster import ON_WORKER
from .partitions import split_key
from .sealing import leading
from .sources import observe

_LISTENER: ContextVar[OnEpoch | None] = ContextVar("listener", default=None)
_WITHOUT_MODELS = ("auto", "cpu")


class Options(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The settings of a run, which the UI's launchpad shows.

    Attributes:
        home: The workspace. By default `$NEXTSTOP_HOME`, else `./data`.
        seeds: By default the experiment's own.
        inbox: A pack whose finished results are taken instead of training.
    """

    home: str | None = None
    device: str = "auto"
    seeds: list[int] | None = None
    inbox: str | None = None

    @contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator["Options"]:
        assert context.run is not None and context.log is not None
        locks = leading(self.workspace(), context.run, context.log.warning)
        with nullcontext() if ON_WORKER.get() else locks:  # on a cluster, the executor holds them
            if partition := context.run.tags.get("dagster/partition"):
                self._observe_sources(partition, context.instance)
            yield self

    def _observe_sources(self, partition: str, instance: dg.DagsterInstance | None) -> None:
        """Dagster notes the sources' versions as a step starts, so they are observed before."""
        assert instance is not None
        name, experiment = split_key(partition)
        with suppress(NextstopError, OSError):  # the first step says what is wrong
            dataset = self.workspace().dataset(name)
            observe(instance, dataset, [experiment] if experiment else [])

    def workspace(self) -> Workspace:
        return Workspace.open(self.home)

    def tasks(self, partition: str, on_epoch: OnEpoch, seeds: Sequence[int] = ()) -> list[Task]:
        """One for a dataset; for an experiment, one for each seed."""
        name, experiment_name = split_key(partition)
        dataset = self.workspace().dataset(name)
        task = Task(
            dataset,
            device=self.device,
            inbox=Path(self.inbox) if self.inbox else None,
            on_epoch=on_epoch,
        )
        if experiment_name is None:
            # Materializing from the asset graph has one launchpad for all assets.
            if self.seeds or self.inbox or self.device not in _WITHOUT_MODELS:
                raise SettingError(f"Only experiments take seeds, an inbox or a GPU, not {name}.")
            return [task]
        if task.inbox and not task.inbox.is_dir():
            raise SettingError(f"The inbox {task.inbox} is not a pack's folder.")
        experiment = dataset.experiment(experiment_name)
        return [task.of(experiment, seed) for seed in seeds or self.seeds or experiment.seeds]


def _narrowed_options(device: dg.Field) -> dg.ResourceDefinition:
    """`Options` for a job that would ignore `seeds` and `inbox`, so they can only be left empty."""
    no_value = dg.Enum("OnlyForRunExperiment", [])
    unused = "Only the job run_experiment takes this."
    schema = {
        "home": dg.Field(
            dg.Noneable(dg.StringSource), is_required=False, description="The workspace."
        ),
        "device": device,
        "seeds": dg.Field(dg.Noneable([no_value]), is_required=False, description=unused),
        "inbox": dg.Field(dg.Noneable(no_value), is_required=False, description=unused),
    }

    @dg.resource(schema)
    def options(context: dg.InitResourceContext) -> Iterator[Options]:
        with Options(**context.resource_config).yield_for_execution(context) as given:
            yield given

    return options


REFRESH_OPTIONS = _narrowed_options(dg.Field(dg.StringSource, default_value="auto"))
DATASET_OPTIONS = _narrowed_options(
    dg.Field(dg.Enum("CpuDevice", [*map(dg.EnumValue, _WITHOUT_MODELS)]), default_value="auto")
)


@dg.io_manager(config_schema={})
def no_outputs() -> dg.IOManager:
    """Stages store their own results. Dagster's default accepts any config, and reads none."""
    return dg.InMemoryIOManager()  # type: ignore[no-untyped-call]


def epoch_reporter(log: Logger) -> OnEpoch:
    """Logs each epoch to the run, and tells whoever is `listening`."""

    def report(key: Key, recipe: Recipe, epoch: EpochLog) -> None:
        which = "trial" if key.asset == TRIAL.name else "seed"
        log.info(f"{key.experiment}, {which} {key.seed}: {epoch}")
        if listener := _LISTENER.get():
            listener(key, recipe, epoch)

    return report


@contextmanager
def listening(on_epoch: OnEpoch | None) -> Iterator[None]:
    """Have the runs that this process executes inside the block report to `on_epoch`."""
    token = _LISTENER.set(on_epoch)
    try:
        yield
    finally:
        _LISTENER.reset(token)
