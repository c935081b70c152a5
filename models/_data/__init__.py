"""Logs as arrays, and the indexes and batches that are made of them."""
