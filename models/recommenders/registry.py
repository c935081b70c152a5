"""Every model that ships with nextstop, by the name that experiments use."""

from ..core import Registry
from .base import ModelConfig
from .behaviours import EIDPConfig, EIDPOracleConfig, SASRecSetsConfig, SASRecSetsOracleConfig
from .blend import BlendConfig, BlendNowConfig
from .classic import (
    EASEConfig,
    ItemKNNConfig,
    MostVisitedConfig,
    MostVisitedNowConfig,
    PopularConfig,
    WMFConfig,
)
from .cold_start import (
    ContentKNNConfig,
    DeepMusicConfig,
    DropoutNetConfig,
    DropoutNetPlusConfig,
    HeaterConfig,
    LinearMapConfig,
)
from .graphs import BPRMFConfig, CGIConfig, CGIPaperConfig, LightGCNConfig, SGLConfig, XSimGCLConfig
from .places import (
    CatDMConfig,
    FlashbackConfig,
    GeoSANConfig,
    GETNextConfig,
    HabitConfig,
    HabitNowConfig,
    NearestPopularConfig,
    PLSPLConfig,
    STANConfig,
    STKGRecConfig,
)
from .sequential import (
    BERT4RecConfig,
    ESASRecConfig,
    FPMCConfig,
    GRU4RecConfig,
    HSTUConfig,
    HSTUNowConfig,
    SASRecConfig,
    TriCDRConfig,
)

_REGISTERED: list[type[ModelConfig]] = [
    PopularConfig,
    MostVisitedConfig,
    MostVisitedNowConfig,
    NearestPopularConfig,
    ItemKNNConfig,
    ContentKNNConfig,
    HabitConfig,
    HabitNowConfig,
    SASRecConfig,
    ESASRecConfig,
    HSTUConfig,
    HSTUNowConfig,
    BERT4RecConfig,
    GRU4RecConfig,
    FPMCConfig,
    FlashbackConfig,
    GETNextConfig,
    PLSPLConfig,
    CatDMConfig,
    STANConfig,
    GeoSANConfig,
    STKGRecConfig,
    TriCDRConfig,
    EIDPConfig,
    EIDPOracleConfig,
    SASRecSetsConfig,
    SASRecSetsOracleConfig,
    WMFConfig,
    DropoutNetConfig,
    DropoutNetPlusConfig,
    DeepMusicConfig,
    HeaterConfig,
    LinearMapConfig,
    BPRMFConfig,
    LightGCNConfig,
    SGLConfig,
    XSimGCLConfig,
    CGIConfig,
    CGIPaperConfig,
    EASEConfig,
    BlendConfig,
    BlendNowConfig,
]
MODELS = Registry("model", ModelConfig, _REGISTERED)
"""A read-only mapping from each model's name to its settings class. `register` adds to it."""
