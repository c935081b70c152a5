"""Erasing a person from all that a workspace has stored of a dataset."""

from .files import erase_stored
from .mentions import Mentions
