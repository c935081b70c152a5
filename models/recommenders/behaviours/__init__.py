"""Models that read what a user did with each item, such as a click or a purchase."""

from .eidp import EIDPConfig, EIDPOracleConfig
from .sasrec_sets import SASRecSetsConfig, SASRecSetsOracleConfig
