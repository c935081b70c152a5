"""`list`: what a workspace has, and what of it is stale."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from ...assets import Workspace
from ...assets.settings import study_files
from ...assets.stages import attempted, data_stages, experiment_stages
from ...assets.store import Dataset, Task
from ...models import MODELS, SAMPLERS, NextstopError
from ...models.core import C, Registry


def inventory(workspace: Workspace) -> dict[str, pl.DataFrame]:
    """List what the workspace has and which of it is stale, as `nextstop list` does.

    Returns:
        Five tables, under the keys `Datasets`, `Experiments`, `Studies`, `Models` and `Samplers`.
            The first two have a column `state`, such as `fresh` or `stale (not run)`.
    """
    datasets, experiments = [], list[tuple[str, str, str, str]]()
    for name in workspace.names("datasets"):
        try:
            dataset = workspace.dataset(name)
            datasets.append(
                (
                    name,
                    _state(Task(dataset)),
                    "simulated" if dataset.settings.simulated else "",
                )
            )
            experiments += _experiments(dataset)
        except NextstopError as error:
            datasets.append((name, "error", str(error)))
    used = {row[1] for row in experiments}
    experiments += [
        ("", name, "", "unused") for name in workspace.names("experiments") if name not in used
    ]
    return {
        "Datasets": _table(datasets, "dataset", "state", "note"),
        "Experiments": _table(experiments, "dataset", "experiment", "seeds", "state"),
        "Studies": _table(list(_studies(workspace)), "study", "question"),
        "Models": _components(MODELS),
        "Samplers": _components(SAMPLERS),
    }


def _experiments(dataset: Dataset) -> Iterator[tuple[str, str, str, str]]:
    known = attempted(dataset)
    configured = dataset.settings.experiment_names()
    for name in dict.fromkeys([*configured, *dict(known)]):
        try:
            experiment = dataset.experiment(name)
        except NextstopError as error:
            yield dataset.name, name, "", f"error: {error}"
            continue
        tried = {seed for each, seed in known if each == name}
        seeds: dict[str, list[str]] = {}
        for seed in sorted(tried | set(experiment.seeds if name in configured else ())):
            seeds.setdefault(_state(Task(dataset, experiment, seed)), []).append(str(seed))
        yield from (
            (dataset.name, name, ", ".join(numbers), state) for state, numbers in seeds.items()
        )


def _state(task: Task) -> str:
    stages = experiment_stages(task) if task.experiment else data_stages(task)
    stale = [stage for stage in stages if not stage.fresh(task)]
    if not stale:
        return "fresh"
    if any(stage.failure(task) for stage in stale):
        return "stale (failed)"
    return "stale" if task.store.pointer(stages[-1].key(task)) else "stale (not run)"


def _studies(workspace: Workspace) -> Iterator[tuple[str, str]]:
    for name in study_files(workspace.root / "studies"):
        try:
            yield name, workspace.study(name).question
        except NextstopError as error:
            yield name, f"error: {error}"


def _components(registry: Registry[C]) -> pl.DataFrame:
    rows = []
    for name in registry:
        try:
            config = registry[name]
            needs, about = config().needs(), (config.__doc__ or "").strip().partition("\n")[0]
        except NextstopError as error:
            needs, about = set(), f"error: {error}"
        rows.append((name, ", ".join(sorted(needs)), about))
    return _table(rows, registry.kind, "needs", "what it is")


def _table(rows: list[Any], *columns: str) -> pl.DataFrame:
    return pl.DataFrame(rows, schema=dict.fromkeys(columns, pl.String), orient="row")
