telemetry:
  enabled: false
nux:
  enabled: false
concurrency:
  runs:
    # One training run uses every core. Raise this if you have cores or GPUs to spare.
    max_concurrent_runs: 1
# Steps log through Dagster. Capturing their output as well would break the progress bars.
compute_logs:
  module: nextstop.pipelines.compute_logs
  class: NoCapture
