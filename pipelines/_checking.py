"""`check`: the checks of all that is stored, with no training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import dagster as dg
import polars as pl

from ..assets import Workspace
from ..assets.report import REPORT
from ..assets.stages import DATA_STAGES, EXPERIMENT_STAGES
from ..assets.store import INTACT, CheckError, Key, Outcome, Result, Store, passed, run_checks
from ..models.core import DamagedError
from ._dagster.jobs import log_level
from ._dagster.partitions import partition_key
from ._plan import data_work
from ._request import Request
from ._runner import Observer, Runner


@dataclass(frozen=True)
class Checked:
    """What `check` found.

    Attributes:
        outcomes: `result`, `check` and `fault`, which is null where the check has passed.
        failures: A message for everything that failed.
    """

    outcomes: pl.DataFrame
    failures: list[str]


def check(
    workspace: Workspace, datasets: Sequence[str] = (), *, observer: Observer | None = None
) -> Checked:
    """Check what is stored, and build the data assets if they are stale.

    A result that fails is rejected: nothing reads it, and this fails, until `run` rebuilds it.
    """
    runner = Runner(workspace, observer or Observer())
    outcomes: dict[Key, list[Outcome]] = {}
    for dataset, _ in runner.resolve(datasets, Request()):
        with runner.guarded():
            store = workspace.store
            if not any(_is_faulty(store, Key(dataset.name, stage.name)) for stage in DATA_STAGES):
                with runner.guarded():
                    runner.execute(data_work(dataset))
            for stage in (*DATA_STAGES, *EXPERIMENT_STAGES, REPORT):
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
    if not all(map(passed, outcomes.values())):
        _show_in_ui(runner.dagster(), outcomes)
    rows = [(str(key), *outcome) for key, own in outcomes.items() for outcome in own]
    columns = dict.fromkeys(("result", "check", "fault"), pl.String)
    return Checked(pl.DataFrame(rows, columns, orient="row"), runner.summary.failures)


def _is_faulty(store: Store, key: Key) -> bool:
    """Such a result is reported, and left for `run` to rebuild."""
    try:
        result = store.current(key)
    except DamagedError:
        return True
    return result is not None and not result.is_reusable()


def _judged(key: Key, result: Result, outcomes: list[Outcome]) -> list[str]:
    """Accept or reject a stored result, and say so if it is rejected."""
    if passed(outcomes):
        result.accept()
        return []
    result.reject(str(CheckError(outcomes)))
    again = f"nextstop run {key.dataset}" + (f" -e {key.experiment}" if key.experiment else "")
    return [f"{key}: {CheckError(outcomes)}\n`{again}` rebuilds it."]


def _show_in_ui(instance: dg.DagsterInstance, outcomes: dict[Key, list[Outcome]]) -> None:
    """Record failed checks in a run. Without one, Dagster takes each check's result only once."""

    @dg.op(out={})
    def failed_checks() -> Iterator[dg.AssetCheckEvaluation]:
        # Dagster keeps one result for each partition, so of several seeds the last one stands.
        faults = {
            (key.asset, name, partition_key(key.dataset, key.experiment)): fault
            for key, checks in outcomes.items()
            for name, fault in checks
            if fault
        }
        for (asset, name, partition), fault in faults.items():
            metadata = {"fault": dg.MetadataValue.text(fault)}
            yield dg.AssetCheckEvaluation(
                dg.AssetKey(asset), name, False, metadata, partition=partition
            )

    @dg.job
    def check_stored() -> None:
        failed_checks()

    check_stored.execute_in_process(log_level("CRITICAL"), instance)
