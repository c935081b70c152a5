"""The one evaluator: ranks, metrics, top-k lists and intervals."""

from .bootstrap import LEAST_USERS, Interval, holm_intervals, interval, resampled_means
from .evaluator import Evaluator, evaluate, held_out_ranks, validation_rows
from .events import CUTOFFS, EVENT_SLICES, EventRanks
from .explaining import reasons, similar_items
from .lists import Lists, best_items, latest_lists, require_length, top_k
from .metrics import (
    BY_BEHAVIOUR,
    LIST_METRICS,
    METRICS,
    POPULARITY_SLICES,
    Measure,
    Metric,
    behaviour_metrics,
    criterion,
    gains,
    headline,
    list_metrics,
    popularity_metrics,
    rank_metrics,
    terms,
)
from .outputs import load_lists, load_ranks, save_outputs
from .ranks import Ranked, Ranks
from .sampled import NEGATIVES, NO_ITEM, SAMPLED, draw_negatives, sampled_metrics
from .sets import COLD_SLICES, FIRST_SLICES, SET_SLICES
from .single import SingleLists
