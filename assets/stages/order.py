"""The stages, in the order in which they run. The report's stage is in `assets/report/`."""

from ..store import Stage, Task
from .content_features import CONTENT_FEATURES
from .dataset_profile import DATASET_PROFILE
from .evaluation import EVALUATION
from .filtered_sequences import FILTERED_SEQUENCES
from .raw_events import RAW_EVENTS
from .recommendations import RECOMMENDATIONS
from .sampled_negatives import SAMPLED_NEGATIVES
from .splits import SPLITS
from .training import SOURCE_ENCODER, TARGET_ENCODER, TRAINED_MODEL
from .tuning import TUNED_SETTINGS

# Those that every dataset, and every experiment, goes through.
DATA_STAGES = (RAW_EVENTS, FILTERED_SEQUENCES, SPLITS, DATASET_PROFILE, CONTENT_FEATURES)
EXPERIMENT_STAGES = (SOURCE_ENCODER, TARGET_ENCODER, TRAINED_MODEL, EVALUATION, RECOMMENDATIONS)


def data_stages(task: Task | None = None) -> list[Stage]:
    """The stages that the task's dataset needs. Without a task, all that any may need."""
    return [s for s in (*DATA_STAGES, SAMPLED_NEGATIVES) if task is None or s.is_needed(task)]


def experiment_stages(task: Task | None = None) -> list[Stage]:
    """The stages that the task's experiment needs. Without a task, all that any may need."""
    return [s for s in (TUNED_SETTINGS, *EXPERIMENT_STAGES) if task is None or s.is_needed(task)]
