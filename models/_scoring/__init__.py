"""Scores of encoded batches, and the fast paths that compute them."""
