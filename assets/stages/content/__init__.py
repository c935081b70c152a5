"""Tables that describe items and users, and the features that models read of them."""

from .features import Content
from .transform import Transform, as_lists
