"""Tuning: the trials of a search, and the asset `tuned_settings` that names the best of them."""

from .search import TUNED_SETTINGS, best_trials_model, is_searched, recipe_of
from .trial import TRIAL, planned_trials, trial_job_id, trial_tasks
