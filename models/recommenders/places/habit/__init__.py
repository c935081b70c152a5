"""The default models, `habit` and `habit-now`."""

from .config import HabitConfig, HabitNowConfig
