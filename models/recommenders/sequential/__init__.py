"""Models that read only the order of a user's items."""

from .bert4rec import BERT4RecConfig
from .esasrec import ESASRecConfig
from .fpmc import FPMCConfig
from .gru4rec import GRU4RecConfig
from .hstu import HSTUConfig, HSTUNowConfig
from .sasrec import SASRec, SASRecConfig, transformer
from .tricdr import TriCDRConfig
