"""Models, samplers, losses, the trainer and the evaluator. It needs no Dagster and no Polars.

What `__all__` names is public. The folders inside this package are private.
"""

from . import requirements  # noqa: F401 (first, since older versions fail on the imports below)
from .core import Around, NextstopError, SettingError, Span, bounded
from .data import UNKNOWN_USER, Batch, Catalogue, Log, Part, Query, Targets, Timeline
from .evaluation import Lists, Metric, best_items, evaluate, reasons, similar_items, top_k
from .recommenders import (
    MODELS,
    ClosedForm,
    Learner,
    Model,
    ModelConfig,
    Network,
    NetworkConfig,
    NextEvents,
    OwnLoss,
    Pairs,
    TimedConfig,
)
from .samplers import SAMPLERS, DrawConfig, Epoch, Negatives, Sampler, top_negatives
from .scoring import DotScorer, Ranker, Scorer
from .training import EpochLog, Fitted, Recipe, Training, register, train

Figure = Metric  # its name in 0.1.0

__all__ = [
    "MODELS",
    "SAMPLERS",
    "UNKNOWN_USER",
    "Around",
    "Batch",
    "Catalogue",
    "ClosedForm",
    "DotScorer",
    "DrawConfig",
    "Epoch",
    "EpochLog",
    "Figure",
    "Fitted",
    "Learner",
    "Lists",
    "Log",
    "Metric",
    "Model",
    "ModelConfig",
    "Negatives",
    "Network",
    "NetworkConfig",
    "NextEvents",
    "NextstopError",
    "OwnLoss",
    "Pairs",
    "Part",
    "Query",
    "Ranker",
    "Recipe",
    "Sampler",
    "Scorer",
    "SettingError",
    "Span",
    "Targets",
    "TimedConfig",
    "Timeline",
    "Training",
    "best_items",
    "bounded",
    "evaluate",
    "reasons",
    "register",
    "similar_items",
    "top_k",
    "top_negatives",
    "train",
]
