telemetry:
  enabled: false
nux:
  enabled: false
storage:
  postgres:
    postgres_url:
      env: NEXTSTOP_POSTGRES
concurrency:
  runs:
    # A run only hands out steps here. Each worker takes one at a time.
    max_concurrent_runs: 16
compute_logs:
  module: nextstop.pipelines.compute_logs
  class: NoCapture
