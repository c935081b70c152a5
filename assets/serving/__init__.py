"""Reading results back: top-k lists in the user's own ids, exports, and SQL views."""

from ..store import item_files
from .champions import CHAMPION, champion, promote, rollback, unpin
from .csv_text import csv_lines
from .engine import Answer, Ask, Engine
from .errors import RequestError, in_field
from .following import Follower
from .histories import NO_EVENTS, NO_TIME, Events
from .items import Items
from .moments import clock_shifts, has_own_clocks
from .recommender import Recommender, read_export
from .records import with_records
from .stored import (
    export,
    load_recommender,
    on_dataset,
    recommend,
    require_champion,
    save_lists,
    similar,
)
from .supplied import passed_over
from .tables import Served
from .views import Database
