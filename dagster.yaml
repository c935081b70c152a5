# Read by `dg dev` and `dagster dev` in this folder. `nextstop ui` uses the workspace's copy of
# pipelines/history/dagster.yaml.
telemetry:
  enabled: false
