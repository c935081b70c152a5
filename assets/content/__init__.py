"""Tables that describe items and users, and the features that models read of them."""

from .features import Content
from .tables import SIDES, Side, read_table

__all__ = ["SIDES", "Content", "Side", "read_table"]
