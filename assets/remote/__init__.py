"""Databases and buckets: copying their events into the workspace, and writing lists to them."""

from .buckets import upload
from .copies import Copy
from .postgres import replace_table, write_sample
