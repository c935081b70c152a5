"""`report`: one page for each dataset, which compares its fresh experiments."""

from .stage import REPORT, is_published

__all__ = ["REPORT", "is_published"]
