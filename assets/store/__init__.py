"""The workspace, its fingerprinted results, and what every stage that stores one shares."""

from ...models.core import digest
from .amendments import amending
from .champions import EXPORT, VALIDATED, Champion, ChampionHistory, Champions, champion_name
from .checks import INTACT, Check, CheckError, Outcome, Schema, TableRule, passed, rule, run_checks
from .id_map import PARTS, IdMap
from .item_tables import ITEM_COLUMNS, item_columns, item_files, read_columns
from .results import Facts, Key, Result, Store
from .stage import Materialized, OnEpoch, Stage, Task
from .studies import StudyRun, overridden
from .workspace import HOME_VARIABLE, Dataset, Workspace
