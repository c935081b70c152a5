"""The most that one request may ask. Past a limit it is refused before any work is done."""

BODY_BYTES = 4 * 1024 * 1024
K = 1000
REQUESTS = 1000  # in one POST
ENTRIES = 100_000  # in all the lists of one POST
HISTORY = 10_000  # events in one request's history
IDS = 10_000  # candidates, or exclusions, of one request
NAMES = 100  # categories or behaviours
EVENTS = 1000  # live events in one POST
TEXT = 1000  # characters of an id or a name
