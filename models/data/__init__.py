"""Logs as arrays, and the indexes, batches and queries that are made of them."""

from .atlas import Atlas
from .counts import FORGOTTEN, decayed_sums, products_up_to, strongest
from .facets import DAY, HOUR, WEEK, Clock, Features, Floats, Ints, required, zone_shift
from .geo import EARTH_RADIUS_KM, chosen_km, distance_km, farthest_km, pairwise_km
from .log import MAX_BEHAVIOURS, UNKNOWN_USER, Catalogue, HeldOut, Log, Part
from .mapped import Arrays, concatenated, release
from .noise import with_false_pairs
from .query import Query, SingleQuery
from .timeline import Batch, Targets, Timeline
from .visits import Visited
from .windows import earlier_equals, pair_windows, query_windows, training_windows, with_targets
