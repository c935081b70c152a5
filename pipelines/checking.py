"""`check`: the checks of all that is stored, with no training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import dagster as dg

from ..assets.checks import CheckError, Outcome, passed, run_checks
from ..assets.report import REPORT
from ..assets.stage import Stage
from ..assets.stages import DATA_STAGES, EXPERIMENT_STAGES
from ..assets.store import Key
from ..assets.workspace import Workspace
from .jobs import log_level
from .partitions import partition_key
from .plan import data_work
from .request import Request
from .running import Observer, Runner


@dataclass(frozen=True)
class Checked:
    """Each stored result's outcomes, and a message for everything that failed."""

    outcomes: dict[Key, list[Outcome]]
    failures: list[str]


def check(
    workspace: Workspace, datasets: Sequence[str] = (), *, observer: Observer | None = None
) -> Checked:
    """Check what is stored, and build the data assets if they are stale.

    A result that fails is rejected: nothing reads it, and this fails, until `run` rebuilds it.
    """
    runner = Runner(workspace, observer or Observer())
    checked = Checked({}, runner.summary.failures)
    for dataset, _ in runner.resolve(datasets, Request()):
        with runner.guarded():
            store = workspace.store
            stored = (store.current(Key(dataset.name, stage.name)) for stage in DATA_STAGES)
            if not any(result and result.rejected for result in stored):
                with runner.guarded():
                    runner.execute(data_work(dataset))
            for stage in (*DATA_STAGES, *EXPERIMENT_STAGES, REPORT):
                for key in store.keys(dataset.name, stage.name):
                    _check_stored(runner, stage, key, checked)
    if not all(map(passed, checked.outcomes.values())):
        _show_in_ui(runner.dagster(), checked.outcomes)
    return checked


def _check_stored(runner: Runner, stage: Stage, key: Key, checked: Checked) -> None:
    if (result := runner.workspace.store.current(key)) is None:
        return
    outcomes = checked.outcomes[key] = run_checks(stage.checks, result)
    if passed(outcomes):
        result.accept()
        return
    result.reject(str(CheckError(outcomes)))
    again = f"nextstop run {key.dataset}" + (f" -e {key.experiment}" if key.experiment else "")
    checked.failures.append(f"{key}: {CheckError(outcomes)}\n`{again}` rebuilds it.")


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
