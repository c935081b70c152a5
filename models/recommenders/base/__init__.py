"""What all models share: their interface, the ways to train them, and common layers."""

from .layers import SelfAttention, UserEmbedding, attend, causal, embedding, mean_of, require_heads
from .matching import Matcher, Users
from .model import Learner, Model, ModelConfig, Network, NetworkConfig, TimedConfig, Track
from .phrases import joined, say_distance, say_popularity, say_visits
from .queries import (
    encoded,
    frozen_score_blocks,
    item_vectors,
    not_finite,
    query_vectors,
    score_blocks,
)
from .ways import ClosedForm, GradientDescent, HiddenEvents, Mixing, NextEvents, OwnLoss, Pairs, Way
