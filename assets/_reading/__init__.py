"""From the user's files to a table of events."""
