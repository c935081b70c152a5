"""What all models share: their interface, the ways to train them, and common layers."""

from .layers import SelfAttention, UserEmbedding, attend, causal, embedding, mean_of, require_heads
from .matching import Matcher, Users
from .model import Learner, Model, ModelConfig, Network, NetworkConfig, TimedConfig, Track
from .phrases import joined, say_distance, say_popularity, say_visits
from .ways import ClosedForm, GradientDescent, NextEvents, OwnLoss, Pairs, Way
