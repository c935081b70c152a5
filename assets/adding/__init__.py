"""Adding a dataset to a workspace: from files, from a public preset, or as a simulated demo."""

from .adding import Added, add_dataset
from .demo import dataset_names
from .presets import preset_named
