"""The asset `champion`, which names the model that serves, and the commands that overrule it."""

from .commands import champion, promote, rollback, unpin
from .stage import CHAMPION
