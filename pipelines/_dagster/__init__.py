"""The stages as Dagster's assets and jobs, with the sensor and the schedule."""
