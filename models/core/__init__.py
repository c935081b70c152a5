"""What every other folder builds on: settings, errors, limits, registries and safe files."""

from .config import Component, Config, Domain, Need, bounded
from .errors import DamagedError, NextstopError, SettingError, unknown
from .files import (
    FORMAT_VERSION,
    copy_files,
    damaged,
    digest,
    read_manifest,
    replacing,
    replacing_folder,
    require_format,
    sha256,
    write_manifest,
)
from .limits import require_size
from .registry import C, Registry
from .search_space import Around, SearchSpace, Span, Value
