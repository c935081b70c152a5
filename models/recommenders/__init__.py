"""The models. A new one is a file here and a line in `_REGISTERED`."""

from .base import Model, ModelConfig, Network, NetworkConfig
from .counting import MostVisitedConfig, PopularConfig
from .item_knn import ItemKNNConfig
from .sasrec import SASRecConfig

_REGISTERED: list[type[ModelConfig]] = [
    PopularConfig,
    MostVisitedConfig,
    ItemKNNConfig,
    SASRecConfig,
]
MODELS = {config.name: config for config in _REGISTERED}

__all__ = ["MODELS", "Model", "ModelConfig", "Network", "NetworkConfig"]
