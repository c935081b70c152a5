"""What Dagster loads. The workspace is `$NEXTSTOP_HOME`, else `./data`."""

import dagster as dg

from ._cluster import Cluster
from ._dagster.automation import nightly, on_change, refresh
from ._dagster.jobs import asset_definitions

defs = dg.Definitions.merge(
    asset_definitions(on_cluster=Cluster.configured() is not None),
    dg.Definitions(jobs=[refresh], sensors=[on_change], schedules=[nightly]),
)
