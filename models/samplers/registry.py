"""Every sampler that ships with nextstop, by the name that experiments use."""

from ..core import Registry
from .aobpr import AOBPRConfig
from .ask import ASKConfig
from .base import SamplerConfig
from .dns import DNSConfig
from .dns_plus import DNSPlusConfig
from .dop import DoPConfig
from .exhans import EXHANSConfig
from .familiar import FamiliarConfig
from .full import FullConfig
from .gdns import GDNSConfig
from .gnno import GNNOConfig
from .mixgcf import MixGCFConfig
from .nearest import NearestConfig
from .popularity import PopularityConfig
from .probes import EasiestConfig, HardestConfig
from .realhns import RealHNSConfig
from .srns import SRNSConfig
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
    EXHANSConfig,
    DNSPlusConfig,
    MixGCFConfig,
    SRNSConfig,
    GNNOConfig,
    RealHNSConfig,
    AOBPRConfig,
    FamiliarConfig,
]
SAMPLERS = Registry("sampler", SamplerConfig, _REGISTERED)
"""A read-only mapping from each sampler's name to its settings class. `register` adds to it."""
