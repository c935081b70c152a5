"""Deletes stored results that have been superseded."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from ...models import NextstopError
from ..store import Dataset, Workspace
from .freshness import standings
from .order import experiment_stages
from .tuning import TRIAL, trial_tasks

# A superseded result is left this long for whoever is still reading it, unless `clean` is called.
GRACE_SECONDS = 3600


@dataclass(frozen=True)
class Cleaned:
    """The result of `clean`.

    Attributes:
        folders: How many folders were deleted.
        bytes: Their total size.
        warnings: For each dataset that was skipped because of an error, the reason.
    """

    folders: int = 0
    bytes: int = 0
    warnings: list[str] = field(default_factory=list)


def clean(workspace: Workspace, datasets: Sequence[str] = ()) -> Cleaned:
    """Delete the superseded results and abandoned checkpoints of `datasets`, by default of all.

    Each experiment's last good model stays, even if it is stale, and so does any work that a run
    is doing or could resume.
    """
    names = [datasets] if isinstance(datasets, str) else datasets
    sizes, warnings = list[int](), []
    for name in names or workspace.names("datasets"):
        try:
            sizes += _sweep(workspace.dataset(name), age=0)
        except NextstopError as error:
            if names:
                raise
            warnings.append(f"{name} was not cleaned. {error}")
    return Cleaned(len(sizes), sum(sizes), warnings)


def clean_after_grace(dataset: Dataset) -> None:
    """Delete what has been out of use for `GRACE_SECONDS`. An error here must not fail a run."""
    with suppress(NextstopError, OSError):
        _sweep(dataset, GRACE_SECONDS)


def _sweep(dataset: Dataset, age: float) -> list[int]:
    store = dataset.workspace.store
    tasks = [standing.task for standing in standings(dataset) if standing.task]
    wanted = {stage.fingerprint(task) for task in tasks for stage in experiment_stages(task)}
    wanted |= {TRIAL.fingerprint(trial) for task in tasks for trial in trial_tasks(task)}
    assets = sorted(path.name for path in (store.root / dataset.name).glob("*"))
    return [size for asset in assets for size in store.sweep(dataset.name, asset, wanted, age)]
