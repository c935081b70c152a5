"""The job `copy_sources`, with which the sensor takes in what a database or a bucket has gained."""

from time import time

import dagster as dg

from ...assets import Workspace
from ...assets.live import renew_copy
from ...assets.store import Dataset, digest
from ...models import NextstopError
from ..history import run_lock
from ..interrupts import interrupts_held_in_libraries
from .resources import no_outputs

DATASET_TAG = "nextstop/dataset"
# Dagster starts one run for each key, so a copy that has failed is tried again this much later.
_RETRY_SECONDS = 600


@dg.op(config_schema={name: dg.Field(str, is_required=False) for name in ("dataset", "home")})
@interrupts_held_in_libraries()
def copy_events(context: dg.OpExecutionContext) -> None:
    """Copy the events of one dataset, or of all. If that fails, the earlier copy stays."""
    config, errors = context.op_config, []
    workspace = Workspace.open(config.get("home"))
    with run_lock(workspace, context.run_id):
        for name in [config["dataset"]] if "dataset" in config else workspace.names("datasets"):
            try:
                for warning in renew_copy(workspace.dataset(name)):
                    context.log.warning(warning)
            except NextstopError as error:
                errors.append(str(error))
    if errors:
        raise dg.Failure("\n".join(errors), allow_retries=False)


@dg.job(executor_def=dg.in_process_executor, resource_defs={"io_manager": no_outputs})
def copy_sources() -> None:
    """Take in the new events of a dataset that is in a database or a bucket."""
    copy_events()


def copy_request(dataset: Dataset) -> dg.RunRequest | None:
    """The run that renews the dataset's copy, if its sources have changed."""
    if (news := dataset.copy.news()) is None:
        return None
    config = {"dataset": dataset.name, "home": str(dataset.workspace.root)}
    return dg.RunRequest(
        run_key=digest([dataset.name, news, time() // _RETRY_SECONDS]),
        job_name=copy_sources.name,
        run_config={"ops": {copy_events.name: {"config": config}}},
        tags={DATASET_TAG: dataset.name},
    )
