"""Models that read only the order of a user's items."""

from .gru4rec import GRU4RecConfig
from .sasrec import SASRec, SASRecConfig, transformer
from .tricdr import TriCDRConfig
