"""Reading results back: top-k lists in the user's own ids, exports, and SQL views."""

from .champions import CHAMPION, champion, promote, rollback, unpin
from .recommender import Recommender, Served
from .stored import export, recommend
from .views import Database
