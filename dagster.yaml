# Read by Dagster's own `dagster dev` in this folder. `nextstop ui` uses the workspace's copy of
# pipelines/history/dagster.yaml.
telemetry:
  enabled: false
