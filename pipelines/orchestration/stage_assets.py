"""Each stage as a Dagster asset with blocking checks."""

from collections.abc import Iterator

import dagster as dg
from safetensors import SafetensorError

from ...assets.report import REPORT
from ...assets.serving import CHAMPION
from ...assets.stages import (
    CONTENT_FEATURES,
    EVALUATION,
    RECOMMENDATIONS,
    SAMPLED_NEGATIVES,
    SOURCE_ENCODER,
    TRAINED_MODEL,
    TUNED_SETTINGS,
    data_stages,
    experiment_stages,
)
from ...assets.store import INTACT, CheckError, Materialized, Outcome, Stage
from ...models import NextstopError
from ..interrupts import interrupts_held_in_libraries
from .links import reports_url
from .metadata import data_version, describe
from .partitions import DATASETS, PAIRS
from .resources import epoch_reporter
from .sources import SOURCES

# What a stage reads besides its `upstream`, if it is needed or if it is there. The champion and the
# report take whichever experiments are fresh, so none of them can hold those up.
_ALSO_READS = {
    SOURCE_ENCODER: [TUNED_SETTINGS],
    TRAINED_MODEL: [CONTENT_FEATURES],
    EVALUATION: [SAMPLED_NEGATIVES],
    CHAMPION: [EVALUATION, RECOMMENDATIONS],
    REPORT: [EVALUATION, CHAMPION],
}


def dependencies(stage: Stage) -> list[dg.AssetKey]:
    above = [dg.AssetKey(each.name) for each in (*stage.upstream, *_ALSO_READS.get(stage, ()))]
    return [*above, SOURCES[stage].key] if stage in SOURCES else above


def stage_asset(stage: Stage, group: str) -> dg.AssetsDefinition:
    partitions = PAIRS if stage.per_experiment else DATASETS
    checks = {check.name: check.description for check in stage.checks}
    checks |= {INTACT: "Every file is still what was written.", **stage.guards}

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
            with interrupts_held_in_libraries():
                tasks = context.resources.options.tasks(
                    context.partition_key, epoch_reporter(context.log)
                )
                done = [(task, stage.materialize(task)) for task in tasks]
                metadata = describe(stage, done)
        except (NextstopError, OSError, SafetensorError) as error:
            if isinstance(error, CheckError):
                # Passes come first, since the first blocking failure ends the step.
                outcomes = sorted(error.outcomes, key=lambda outcome: outcome.fault is not None)
                yield from (_result(stage, outcome) for outcome in outcomes)
            raise dg.Failure(str(error), allow_retries=False) from None
        yield dg.MaterializeResult(
            metadata=metadata,
            check_results=[_result(stage, outcome) for outcome in outcomes_of(stage, done[0][1])],
            data_version=dg.DataVersion(data_version(done)),
        )

    return materialize


def outcomes_of(stage: Stage, made: Materialized) -> list[Outcome]:
    """The outcomes of a result's checks, and of the guards that its stage has recorded."""
    return [*made.outcomes, *(Outcome(name, made.result.facts[name]) for name in stage.guards)]


def severity(stage: Stage, outcome: Outcome) -> dg.AssetCheckSeverity:
    """A guard has already stopped what it guards, so the assets below it go on."""
    is_guard = outcome.check in stage.guards
    return dg.AssetCheckSeverity.WARN if is_guard else dg.AssetCheckSeverity.ERROR


def _result(stage: Stage, outcome: Outcome) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=outcome.check,
        passed=not outcome.fault,
        metadata={"fault": dg.MetadataValue.text(outcome.fault)} if outcome.fault else None,
        severity=severity(stage, outcome),
    )


DATA_ASSETS = [stage_asset(stage, "data") for stage in data_stages()]
EXPERIMENT_ASSETS = [stage_asset(stage, "experiments") for stage in experiment_stages()]
REPORT_ASSETS = [stage_asset(CHAMPION, "serving"), stage_asset(REPORT, "reports")]
