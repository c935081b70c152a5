"""Tables that describe items and users, and the features that models read of them."""

from .._reading.tables import SIDES, Side, read_table
from .features import Content

__all__ = ["SIDES", "Content", "Side", "read_table"]
