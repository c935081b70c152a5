"""What an encoded batch offers to samplers and to the evaluator: scores, and losses of them."""

from .losses import LOSSES, LossName, loss_named
from .scorers import (
    AttentiveScorer,
    DotScorer,
    FunctionRanker,
    Ranker,
    Scorer,
    Shifted,
    Vectors,
    per_slot,
)
from .single import SingleRanker, SingleReader
