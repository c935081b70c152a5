"""`habit` as 0.1.0 built it, so that the weights which that release stored still open."""

from .model import ReleasedHabitConfig
