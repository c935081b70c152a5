"""The stages of the pipeline as plain functions, with their settings, checks and storage."""
