"""Models that count or solve in closed form, and need no gradient descent."""

from .counting import MostVisitedConfig, MostVisitedNowConfig, PopularConfig
from .ease import EASEConfig
from .item_knn import ItemKNNConfig
from .wmf import WMFConfig
