"""Models of the graph of who had what."""

from .cgi import CGIConfig
from .lightgcn import BPRMFConfig, LightGCNConfig
from .sgl import SGLConfig
from .xsimgcl import XSimGCLConfig

__all__ = ["BPRMFConfig", "CGIConfig", "LightGCNConfig", "SGLConfig", "XSimGCLConfig"]
