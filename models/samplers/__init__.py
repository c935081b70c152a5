"""The samplers of negatives. A new one is a file here and a line in `_REGISTERED`."""

from .ask import ASKConfig
from .base import DrawConfig, Epoch, Negatives, Sampler, SamplerConfig
from .dns import DNSConfig
from .dop import DoPConfig
from .full import FullConfig
from .gdns import GDNSConfig
from .nearest import NearestConfig
from .popularity import PopularityConfig
from .probes import EasiestConfig, HardestConfig
from .uniform import UniformConfig

_REGISTERED: list[type[SamplerConfig]] = [
    UniformConfig,
    DNSConfig,
    DoPConfig,
    FullConfig,
    PopularityConfig,
    NearestConfig,
    HardestConfig,
    EasiestConfig,
    ASKConfig,
    GDNSConfig,
]
SAMPLERS = {config.name: config for config in _REGISTERED}

__all__ = ["SAMPLERS", "DrawConfig", "Epoch", "Negatives", "Sampler", "SamplerConfig"]
