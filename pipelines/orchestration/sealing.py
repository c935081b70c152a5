"""What a Dagster run holds while it is in flight: its own lock, and the seals of live events."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dagster as dg

from ...assets import Workspace
from ...assets.live import Seal, renew_copy
from ...assets.settings import is_name
from ...models import NextstopError
from ..history import run_lock
from .partitions import split_key


@contextmanager
def leading(
    workspace: Workspace, run: dg.DagsterRun, warn: Callable[[str], None]
) -> Iterator[None]:
    """Show that `run` is alive, and keep its datasets' live events fixed until it ends.

    The jobs `refresh` and `train` go from the files to the report, so they first take in the live
    and remote events that have arrived. A run of one partition is a step of something larger, and
    does not.
    """
    partition = run.tags.get("dagster/partition")
    with run_lock(workspace, run.run_id), ExitStack() as seals:
        for name in filter(is_name, workspace.names("datasets")):
            if _named_dataset(run) not in (name, None):
                continue
            seal = Seal(workspace.root, name)
            try:
                for warning in () if partition else seal.renew():
                    warn(warning)
            except NextstopError as error:
                warn(f"The new live events of {name} are not used. {error}")
            if not partition:
                _copy(workspace, name, warn)
            seals.enter_context(seal.held())
        yield


def _copy(workspace: Workspace, name: str, warn: Callable[[str], None]) -> None:
    try:
        dataset = workspace.dataset(name)
    except NextstopError:  # the run's first step says what is wrong with the settings
        return
    try:
        for warning in renew_copy(dataset):
            warn(warning)
    except (NextstopError, OSError) as error:
        warn(f"The new events of {name} are not used. {error}")


def _named_dataset(run: dg.DagsterRun) -> str | None:
    """None for a run over all datasets."""
    if partition := run.tags.get("dagster/partition"):
        return split_key(partition)[0]
    ops: Any = run.run_config.get("ops", {})
    name: str | None = ops.get("choose_experiment", {}).get("config", {}).get("dataset")
    return name
