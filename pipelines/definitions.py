"""What Dagster loads. The workspace is `$NEXTSTOP_HOME`, else `./data`."""

import dagster as dg

from .cluster import Cluster
from .orchestration import asset_definitions, nightly, on_change, refresh

defs = dg.Definitions.merge(
    asset_definitions(on_cluster=Cluster.configured() is not None),
    dg.Definitions(jobs=[refresh], sensors=[on_change], schedules=[nightly]),
)
