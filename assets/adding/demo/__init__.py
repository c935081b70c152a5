"""Simulated datasets, which an empty workspace gets."""

from .datasets import dataset_names
