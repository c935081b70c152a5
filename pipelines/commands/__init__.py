"""The commands `run`, `pack`, `unpack`, `check` and `list`, as functions.

They import Dagster, which is slow to load, only once they have found work for it.
"""

from .checking import Checked, check
from .forgetting import Erased, forget
from .listing import inventory
from .runner import Observer, Summary
from .running import pack, run, unpack
