"""What a run is given: the workspace with its options, and somewhere to report progress."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path

import dagster as dg
from filelock import FileLock, Timeout

from ...assets import Workspace
from ...assets._stage import OnEpoch, Task
from ...assets._store import Key
from ...models import EpochLog, Recipe
from .partitions import split_key

_LISTENER: ContextVar[OnEpoch | None] = ContextVar("listener", default=None)
# A run is locked while it lives: by its steps' process, or on a cluster by the one that sends them.
LOCKS_ITS_RUN = ContextVar("locks_its_run", default=True)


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
        assert context.run is not None
        with (
            run_lock(self.workspace(), context.run.run_id) if LOCKS_ITS_RUN.get() else nullcontext()
        ):
            yield self

    def workspace(self) -> Workspace:
        return Workspace.open(self.home)

    def tasks(self, partition: str, on_epoch: OnEpoch) -> list[Task]:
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
            return [task]
        experiment = dataset.experiment(experiment_name)
        return [task.of(experiment, seed) for seed in self.seeds or experiment.seeds]


def epoch_reporter(context: dg.AssetExecutionContext) -> OnEpoch:
    """Logs each epoch to the run, and tells whoever is `listening`."""

    def report(key: Key, recipe: Recipe, epoch: EpochLog) -> None:
        context.log.info(f"seed {key.seed}: {epoch}")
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


def is_alive(workspace: Workspace, run_id: str) -> bool:
    """Whether a process is executing this run. Dagster's status stays STARTED after a kill."""
    try:
        with run_lock(workspace, run_id, timeout=0):
            return False
    except Timeout:
        return True


@contextmanager
def run_lock(workspace: Workspace, run_id: str, timeout: float = -1) -> Iterator[None]:
    path = workspace.root / "dagster" / "running" / f"{run_id}.lock"
    with FileLock(path, timeout=timeout):
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
