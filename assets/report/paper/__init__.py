"""Results in the forms that a paper needs: tables in LaTeX or Markdown, and charts as files."""

from .figures import save_charts
from .table import PaperTable, paper_table
