"""What Dagster loads. The workspace is `$NEXTSTOP_HOME`, else `./data`."""

import dagster as dg

from .cluster import Cluster
from .orchestration import (
    asset_definitions,
    copy_sources,
    nightly,
    observe_sources,
    on_change,
    updating_jobs,
)

defs = dg.Definitions.merge(
    asset_definitions(on_cluster=Cluster.configured() is not None),
    dg.Definitions(
        jobs=[*updating_jobs(), copy_sources],
        sensors=[observe_sources, on_change],
        schedules=[nightly],
    ),
)
