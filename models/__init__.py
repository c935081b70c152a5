"""Models, samplers, losses, the trainer and the evaluator. It needs no Dagster and no Polars.

What `__all__` names is public. Every module that begins with an underscore is private.
"""

from . import _requirements  # noqa: F401 (first, since older versions fail on the imports below)
from ._config import bounded
from ._data.log import UNKNOWN_USER, Catalogue, Log, Part
from ._data.timeline import Batch, Targets, Timeline
from ._errors import NextstopError, SettingError
from ._evaluation.evaluator import evaluate
from ._evaluation.lists import Lists, top_k
from ._evaluation.metrics import Figure
from ._fitted import EpochLog, Fitted
from ._plugins import register
from ._recipe import Recipe
from ._recommenders import MODELS, Model, ModelConfig, Network, NetworkConfig
from ._samplers import SAMPLERS, DrawConfig, Epoch, Negatives, Sampler
from ._samplers.base import top_negatives
from ._scoring.scorers import DotScorer, Ranker, Scorer
from ._training.settings import Training
from ._training.trainer import train

__all__ = [
    "MODELS",
    "SAMPLERS",
    "UNKNOWN_USER",
    "Batch",
    "Catalogue",
    "DotScorer",
    "DrawConfig",
    "Epoch",
    "EpochLog",
    "Figure",
    "Fitted",
    "Lists",
    "Log",
    "Model",
    "ModelConfig",
    "Negatives",
    "Network",
    "NetworkConfig",
    "NextstopError",
    "Part",
    "Ranker",
    "Recipe",
    "Sampler",
    "Scorer",
    "SettingError",
    "Targets",
    "Timeline",
    "Training",
    "bounded",
    "evaluate",
    "register",
    "top_k",
    "top_negatives",
    "train",
]
