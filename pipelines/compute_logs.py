"""What a workspace's `dagster.yaml` names so that steps' output is not captured.

Workspaces hold this module's name, so it cannot move.
"""

from dagster import DagsterInstance

# Dagster does not export the class, but an instance without storage has one.
with DagsterInstance.ephemeral() as _instance:
    NoCapture = type(_instance.compute_log_manager)
