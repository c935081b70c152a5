"""The stages of the pipeline as plain functions, with their settings, checks and storage.

Only what `__all__` names is public. The folders' front doors are for the rest of nextstop.
"""

from .adding import Added, add_dataset
from .report import PaperTable, Report, paper_table, save_charts
from .serving import (
    Database,
    Recommender,
    Served,
    champion,
    export,
    load_recommender,
    promote,
    recommend,
    rollback,
    save_lists,
    similar,
    unpin,
)
from .stages import Cleaned, clean
from .store import Champion, Workspace

__all__ = [
    "Added",
    "Champion",
    "Cleaned",
    "Database",
    "PaperTable",
    "Recommender",
    "Report",
    "Served",
    "Workspace",
    "add_dataset",
    "champion",
    "clean",
    "export",
    "load_recommender",
    "paper_table",
    "promote",
    "recommend",
    "rollback",
    "save_charts",
    "save_lists",
    "similar",
    "unpin",
]
