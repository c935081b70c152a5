"""Each stage as a Dagster asset with blocking checks."""

from collections.abc import Iterator

import dagster as dg
from safetensors import SafetensorError

from ...assets.report import REPORT
from ...assets.stages import (
    CONTENT_FEATURES,
    DATA_STAGES,
    EVALUATION,
    EXPERIMENT_STAGES,
    TRAINED_MODEL,
)
from ...assets.store import INTACT, CheckError, Outcome, Stage
from ...models import NextstopError
from .links import reports_url
from .metadata import data_version, describe
from .partitions import DATASETS, PAIRS
from .resources import epoch_reporter
from .sources import SOURCES

# What a stage reads besides its `upstream`, if it is needed or if it is there. The report
# shows whichever evaluations are fresh and names the others, so none can hold it up.
_ALSO_READS = {TRAINED_MODEL: [CONTENT_FEATURES], REPORT: [EVALUATION]}


def dependencies(stage: Stage) -> list[dg.AssetKey]:
    above = [dg.AssetKey(each.name) for each in (*stage.upstream, *_ALSO_READS.get(stage, ()))]
    return [*above, SOURCES[stage].key] if stage in SOURCES else above


def stage_asset(stage: Stage, group: str) -> dg.AssetsDefinition:
    partitions = PAIRS if stage.per_experiment else DATASETS
    checks = {check.name: check.description for check in stage.checks}
    checks[INTACT] = "Every file is still what was written."

    @dg.asset(
        name=stage.name,
        description=stage.description,
        group_name=group,
        deps=dependencies(stage),
        partitions_def=partitions,
        code_version=str(stage.version),
        required_resource_keys={"options"},
        config_schema={},  # without a schema, Dagster accepts any config and ignores it
        metadata={"reports": dg.MetadataValue.url(reports_url())} if stage is REPORT else None,
        check_specs=[
            dg.AssetCheckSpec(
                name, asset=stage.name, description=text, blocking=True, partitions_def=partitions
            )
            for name, text in checks.items()
        ],
    )
    def materialize(
        context: dg.AssetExecutionContext,
    ) -> Iterator[dg.MaterializeResult[None] | dg.AssetCheckResult]:
        try:
            tasks = context.resources.options.tasks(
                context.partition_key, epoch_reporter(context.log)
            )
            done = [(task, stage.materialize(task)) for task in tasks]
        except (NextstopError, OSError, SafetensorError) as error:
            if isinstance(error, CheckError):
                # Passes come first, since the first blocking failure ends the step.
                yield from map(_result, sorted(error.outcomes, key=lambda o: o.fault is not None))
            raise dg.Failure(str(error), allow_retries=False) from None
        yield dg.MaterializeResult(
            metadata=describe(stage, done),
            check_results=[_result(outcome) for outcome in done[0][1].outcomes],
            data_version=dg.DataVersion(data_version(done)),
        )

    return materialize


def _result(outcome: Outcome) -> dg.AssetCheckResult:
    metadata = {"fault": dg.MetadataValue.text(outcome.fault)} if outcome.fault else None
    return dg.AssetCheckResult(
        check_name=outcome.check, passed=not outcome.fault, metadata=metadata
    )


DATA_ASSETS = [stage_asset(stage, "data") for stage in DATA_STAGES]
EXPERIMENT_ASSETS = [stage_asset(stage, "experiments") for stage in EXPERIMENT_STAGES]
REPORT_ASSET = stage_asset(REPORT, "reports")
