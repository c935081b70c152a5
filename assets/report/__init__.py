"""`report`: one page for each dataset, which compares its fresh experiments."""

from .epochs import epochs_chart
from .paper import PaperTable, paper_table, save_charts
from .privacy import set_private
from .stage import REPORT, Report, is_published, read_report
from .tracks import Track
