"""Top-k lists in the user's own ids."""
