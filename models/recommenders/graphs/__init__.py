"""Models of the graph that links users to their items."""

from .cgi import CGIConfig, CGIPaperConfig
from .lightgcn import BPRMFConfig, LightGCNConfig
from .sgl import SGLConfig
from .xsimgcl import XSimGCLConfig
