"""The TOML files of a workspace: datasets, experiments and studies."""

from .addresses import is_address, is_bucket, is_postgres, is_remote, without_secret
from .dataset import DatasetSettings
from .experiment import MOST_TRIALS, Experiment, load_experiment, with_members, with_trials
from .sections import (
    FLAG,
    RANDOM_SPLITS,
    TIME_PARTS,
    Behaviours,
    Columns,
    ContentSettings,
    Domains,
    Kind,
    PartLabels,
    Split,
    Time,
    zone_names,
)
from .study import Arm, Study, load_study, study_files
from .toml import is_name, located, parse_assignments, read_toml, require_name, validate
