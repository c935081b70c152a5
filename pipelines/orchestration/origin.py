"""Runs of the command line, marked as runs of the jobs that the UI has loaded.

The UI's Overview leaves out a run that names no code location, and Dagster has no argument for one
where a process executes its own run.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import dagster as dg

# The module that Dagster loads. It names the code location after it.
CODE_LOCATION = "nextstop.pipelines.definitions"


@contextmanager
def from_code_location(instance: dg.DagsterInstance, job: str) -> Iterator[None]:
    """Inside the block, `instance` records each new run as one of the code location's `job`."""
    # This is the form in which histories store an origin, so every later Dagster reads it.
    location = {"__class__": "RegisteredRepositoryLocationOrigin", "location_name": CODE_LOCATION}
    repository = {
        "__class__": "ExternalRepositoryOrigin",
        "repository_location_origin": location,
        "repository_name": "__repository__",
    }
    stored = {
        "__class__": "ExternalPipelineOrigin",
        "external_repository_origin": repository,
        "pipeline_name": job,
    }
    origin: Any = dg.deserialize_value(json.dumps(stored))
    create = partial(instance.create_run_for_job, remote_job_origin=origin)
    vars(instance)["create_run_for_job"] = create
    try:
        yield
    finally:
        del vars(instance)["create_run_for_job"]
