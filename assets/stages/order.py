"""The stages, in the order in which they run. The report's stage is in `assets/report/`."""

from .content_features import CONTENT_FEATURES
from .dataset_profile import DATASET_PROFILE
from .evaluation import EVALUATION
from .filtered_sequences import FILTERED_SEQUENCES
from .raw_events import RAW_EVENTS
from .recommendations import RECOMMENDATIONS
from .splits import SPLITS
from .training import SOURCE_ENCODER, TARGET_ENCODER, TRAINED_MODEL

DATA_STAGES = (RAW_EVENTS, FILTERED_SEQUENCES, SPLITS, DATASET_PROFILE, CONTENT_FEATURES)
EXPERIMENT_STAGES = (SOURCE_ENCODER, TARGET_ENCODER, TRAINED_MODEL, EVALUATION, RECOMMENDATIONS)
