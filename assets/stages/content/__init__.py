"""Tables that describe items and users, and the features that models read of them."""

from .features import Content, as_lists
from .transform import Transform
