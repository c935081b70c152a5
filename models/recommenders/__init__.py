"""The models, by family. A new one is a file in its family and a line in `registry.py`."""

from .base import (
    ClosedForm,
    GradientDescent,
    Learner,
    Mixing,
    Model,
    ModelConfig,
    Network,
    NetworkConfig,
    NextEvents,
    OwnLoss,
    Pairs,
    TimedConfig,
    Track,
    encoded,
    item_vectors,
    joined,
    not_finite,
    query_vectors,
    say_distance,
    say_popularity,
    score_blocks,
)
from .blend import FEATURES, Blend, BlendConfig, features, listable
from .registry import MODELS
