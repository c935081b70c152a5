"""`habit` without its Transformer, written again in NumPy for one request at a time.

A batch of windows takes over a thousand torch operations, whose overhead is nearly all of the time
of one request. Tests hold the scores of this version to those of `HabitScorer`.
"""

from .ranker import HabitReader
