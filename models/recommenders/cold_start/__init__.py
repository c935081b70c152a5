"""Models that rank new items, and for new users, by their content."""

from .dropoutnet import DeepMusicConfig, DropoutNetConfig, DropoutNetPlusConfig, HeaterConfig
from .linear_map import LinearMapConfig
from .neighbours import ContentKNNConfig
