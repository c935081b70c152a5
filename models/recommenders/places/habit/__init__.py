"""The default model, `habit`, with the features that it counts from a user's visits."""

from .model import HabitConfig
