"""The stages of the pipeline as plain functions, with their settings, checks and storage.

What `__all__` names is public. Every module that begins with an underscore is private.
"""

from ._adding import Added, add_dataset
from ._cleaning import Cleaned, clean
from ._report import Report
from ._serving.recommender import Recommender, Served
from ._serving.stored import export, recommend
from ._views import Database
from ._workspace import Workspace

__all__ = [
    "Added",
    "Cleaned",
    "Database",
    "Recommender",
    "Report",
    "Served",
    "Workspace",
    "add_dataset",
    "clean",
    "export",
    "recommend",
]
