"""Recipes, the one trainer, the folder that stores a trained model, and packs for a GPU host."""

from .blending import assembled
from .checkpoints import usable_checkpoint
from .defaults import TABLES, Choices, Shape, parse_value, shape_of
from .fitted import EAGER, MANIFEST, WEIGHTS, EpochLog, Fitted, load_encoders
from .pack import (
    Job,
    finished_result,
    mark_finished,
    read_jobs,
    read_trial,
    result_folder,
    run_pack,
    write_pack,
)
from .plugins import register
from .prerequisites import MERGED, MODEL, SOURCE, TARGET, TEACHER, WARMUP
from .recipe import Recipe
from .refitting import all_training, refit
from .settings import Training
from .trainer import Stop, train
from .trials import (
    TRIALS_AT_ONCE,
    Settings,
    Space,
    Trial,
    best_of,
    known_to,
    run_trial,
    search_space,
    settings_of,
    with_settings,
)
from .warm_start import WarmStart
