"""Models of the next place, which also read positions and times."""

from .catdm import CatDMConfig
from .flashback import FlashbackConfig
from .geosan import GeoSANConfig
from .getnext import GETNextConfig
from .habit import HabitConfig, HabitNowConfig
from .nearest_popular import NearestPopularConfig
from .plspl import PLSPLConfig
from .stan import STANConfig
from .stkgrec import STKGRecConfig
