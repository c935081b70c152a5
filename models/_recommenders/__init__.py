"""The models. A new one is a file here and a line in `_REGISTERED`."""

from .._registry import Registry
from .base import Learner, Model, ModelConfig, Network, NetworkConfig
from .catdm import CatDMConfig
from .cold import (
    ContentKNNConfig,
    DeepMusicConfig,
    DropoutNetConfig,
    DropoutNetPlusConfig,
    HeaterConfig,
    LinearMapConfig,
)
from .counting import MostVisitedConfig, PopularConfig
from .ease import EASEConfig
from .eidp import EIDPConfig, EIDPOracleConfig
from .geosan import GeoSANConfig
from .graphs import BPRMFConfig, CGIConfig, CGIPaperConfig, LightGCNConfig, SGLConfig, XSimGCLConfig
from .gru4rec import GRU4RecConfig
from .habit import HabitConfig
from .item_knn import ItemKNNConfig
from .nearest_popular import NearestPopularConfig
from .plspl import PLSPLConfig
from .sasrec import SASRecConfig
from .sasrec_sets import SASRecSetsConfig, SASRecSetsOracleConfig
from .stan import STANConfig
from .stkgrec import STKGRecConfig
from .tricdr import TriCDRConfig
from .wmf import WMFConfig

_REGISTERED: list[type[ModelConfig]] = [
    PopularConfig,
    MostVisitedConfig,
    NearestPopularConfig,
    ItemKNNConfig,
    ContentKNNConfig,
    HabitConfig,
    SASRecConfig,
    GRU4RecConfig,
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
]
MODELS = Registry("model", ModelConfig, _REGISTERED)

__all__ = ["MODELS", "Learner", "Model", "ModelConfig", "Network", "NetworkConfig"]
