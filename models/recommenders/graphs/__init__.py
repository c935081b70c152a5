"""Models of the graph of who had what."""

from .cgi import CGIConfig, CGIPaperConfig
from .lightgcn import BPRMFConfig, LightGCNConfig
from .sgl import SGLConfig
from .xsimgcl import XSimGCLConfig
