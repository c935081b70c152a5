"""The samplers of negatives. A new one is a file here and a line in `registry.py`."""

from .base import DrawConfig, Epoch, Negatives, Sampler, SamplerConfig, top_negatives
from .registry import SAMPLERS
from .uniform import UniformConfig
