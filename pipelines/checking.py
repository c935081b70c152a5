"""`check`: the checks of all that is stored, with no training."""

from collections.abc import Sequence
from dataclasses import dataclass

import dagster as dg

from ..assets.checks import CheckError, Outcome, passed, run_checks
from ..assets.report import REPORT
from ..assets.stage import Stage
from ..assets.stages import DATA_STAGES, EXPERIMENT_STAGES
from ..assets.store import Key
from ..assets.workspace import Workspace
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
    for name, fault in outcomes:
        if fault:
            runner.dagster().report_runless_asset_event(
                dg.AssetCheckEvaluation(
                    dg.AssetKey(key.asset),
                    name,
                    passed=False,
                    metadata={"fault": dg.MetadataValue.text(fault)},
                    blocking=True,
                    partition=partition_key(key.dataset, key.experiment),
                )
            )
