"""Models, samplers, losses, the trainer and the evaluator. It needs no Dagster and no Polars."""

from .data import UNKNOWN_USER, Catalogue, Log, Part
from .errors import NextstopError, SettingError
from .fitted import EpochLog, Fitted
from .metrics import figures
from .ranking import Lists, Ranks, rank, top_k
from .recipe import Recipe, Training
from .recommenders import MODELS
from .samplers import SAMPLERS
from .set_ranking import SetRanks, rank_sets
from .timeline import Timeline
from .trainer import train

__all__ = [
    "MODELS",
    "SAMPLERS",
    "UNKNOWN_USER",
    "Catalogue",
    "EpochLog",
    "Fitted",
    "Lists",
    "Log",
    "NextstopError",
    "Part",
    "Ranks",
    "Recipe",
    "SetRanks",
    "SettingError",
    "Timeline",
    "Training",
    "figures",
    "rank",
    "rank_sets",
    "top_k",
    "train",
]
