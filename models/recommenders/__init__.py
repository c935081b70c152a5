"""The models, by family. A new one is a file in its family and a line in `registry.py`."""

from .base import Learner, Model, ModelConfig, Network, NetworkConfig
from .registry import MODELS
