"""The samplers of negatives. A new one is a file here and a line in `_REGISTERED`."""

from .base import DrawConfig, Epoch, Negatives, Sampler, SamplerConfig
from .dns import DNSConfig
from .dop import DoPConfig
from .full import FullConfig
from .uniform import UniformConfig

_REGISTERED: list[type[SamplerConfig]] = [
    UniformConfig,
    DNSConfig,
    DoPConfig,
    FullConfig,
]
SAMPLERS = {config.name: config for config in _REGISTERED}

__all__ = ["SAMPLERS", "DrawConfig", "Epoch", "Negatives", "Sampler", "SamplerConfig"]
