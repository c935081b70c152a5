"""What Dagster loads. The workspace is `$NEXTSTOP_HOME`, else `./data`."""

import dagster as dg

from .automation import nightly, on_change, refresh
from .jobs import asset_definitions

defs = dg.Definitions.merge(
    asset_definitions(), dg.Definitions(jobs=[refresh], sensors=[on_change], schedules=[nightly])
)
