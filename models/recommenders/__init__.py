"""The models, by family. A new one is a file in its family and a line in `registry.py`."""

from .base import (
    ClosedForm,
    GradientDescent,
    Learner,
    Model,
    ModelConfig,
    Network,
    NetworkConfig,
    NextEvents,
    OwnLoss,
    Pairs,
    TimedConfig,
    Track,
    joined,
    say_distance,
    say_popularity,
)
from .registry import MODELS
