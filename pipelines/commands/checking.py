"""`check`: the checks of all that is stored, with no training."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from ...assets import Workspace
from ...assets.report import REPORT
from ...assets.serving import CHAMPION
from ...assets.stages import data_stages, experiment_stages
from ...assets.store import (
    INTACT,
    CheckError,
    Dataset,
    Key,
    Outcome,
    Result,
    Store,
    passed,
    run_checks,
)
from ...models.core import DamagedError
from ..plan import data_work
from ..request import Request
from .runner import Observer, Runner


@dataclass(frozen=True)
class Checked:
    """The result of `check`.

    Attributes:
        outcomes: One row for each check of each stored result, with the columns `result`, `check`
            and `fault`. `fault` is null where the check has passed.
        failures: A message for everything that failed. It is empty if all is well.
    """

    outcomes: pl.DataFrame
    failures: list[str]


def check(
    workspace: Workspace, datasets: Sequence[str] = (), *, observer: Observer | None = None
) -> Checked:
    """Run the integrity and data checks on all stored results, as `nextstop check` does.

    It first prepares the data, if that is stale, and trains nothing. A result that fails a check is
    marked as rejected, and nothing reads it until `run` has rebuilt it.

    Args:
        datasets: The datasets' names. By default it is all of them.
        observer: Receives progress callbacks while the data is prepared.

    Returns:
        The outcome of every check. A failed check is listed in `failures`, and raises no error.
    """
    runner = Runner(workspace, observer or Observer())
    outcomes: dict[Key, list[Outcome]] = {}
    for dataset, _ in runner.resolve(datasets, Request()):
        with runner.guarded():
            store = workspace.store
            if not any(_is_faulty(store, Key(dataset.name, stage.name)) for stage in data_stages()):
                with runner.guarded():
                    runner.execute(data_work(dataset))
            for stage in (*data_stages(), *experiment_stages(), CHAMPION, REPORT):
                for key in store.keys(dataset.name, stage.name):
                    try:
                        result = store.current(key)
                    except DamagedError as error:
                        outcomes[key] = [Outcome(INTACT, str(error))]
                        runner.summary.failures.append(f"{key}: {error}")
                        continue
                    if result:
                        outcomes[key] = run_checks(stage.checks, result)
                        runner.summary.failures += _judged(key, result, outcomes[key])
            runner.summary.failures += _damaged_champions(dataset)
    if not all(map(passed, outcomes.values())):
        from ..orchestration import record_failed_checks

        record_failed_checks(runner.dagster(), outcomes)
    rows = [(str(key), *outcome) for key, checks in outcomes.items() for outcome in checks]
    columns = dict.fromkeys(("result", "check", "fault"), pl.String)
    return Checked(pl.DataFrame(rows, columns, orient="row"), runner.summary.failures)


def _is_faulty(store: Store, key: Key) -> bool:
    """Such a result is reported, and left for `run` to rebuild."""
    try:
        result = store.current(key)
    except DamagedError:
        return True
    return result is not None and not result.is_reusable()


def _damaged_champions(dataset: Dataset) -> list[str]:
    return [
        f"The champion {each.name} is damaged. `nextstop run {dataset.name}` mends or replaces it."
        for each in dataset.champions.history().kept
        if not each.is_whole()
    ]


def _judged(key: Key, result: Result, outcomes: list[Outcome]) -> list[str]:
    """Accept or reject a stored result, and say so if it is rejected."""
    if passed(outcomes):
        result.accept()
        return []
    result.reject(str(CheckError(outcomes)))
    again = f"nextstop run {key.dataset}" + (f" -e {key.experiment}" if key.experiment else "")
    return [f"{key}: {CheckError(outcomes)}\n`{again}` rebuilds it."]
