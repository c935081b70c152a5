"""The TOML files of a workspace: datasets, experiments and studies."""
