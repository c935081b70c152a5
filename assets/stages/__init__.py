"""The stages from raw events to lists, and which of their stored results still hold."""

from .cleaning import Cleaned, clean, clean_after_grace
from .content import Content
from .content_features import CONTENT_FEATURES
from .dataset_profile import DATASET_PROFILE
from .evaluation import EVALUATION, measured
from .filtered_sequences import FILTERED_SEQUENCES, apply_filters
from .freshness import Standing, attempted, standings
from .learnt import LEARNT, event_keys, is_learnt, learnt_keys, split_keys
from .order import DATA_STAGES, EXPERIMENT_STAGES, data_stages, experiment_stages
from .ordering import as_sets, in_order, rated_well
from .packing import inspect_pack, pack_tasks
from .raw_events import RAW_EVENTS, counts
from .recommendations import RECOMMENDATIONS
from .sampled_negatives import SAMPLED_NEGATIVES
from .splits import SPLITS, item_events
from .training import SOURCE_ENCODER, TARGET_ENCODER, TRAINED_MODEL
from .tuning import TRIAL, TUNED_SETTINGS, recipe_of
from .user_batches import UserBatches
