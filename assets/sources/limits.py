"""How large a user's file may be, so that one mistaken file cannot use up the memory."""

from typing import NamedTuple

from ...models import NextstopError
from ..settings import DatasetSettings

MAX_ROWS = 200_000_000
# This is the limit for a file that is parsed whole, and for a split that needs all users at once.
MAX_ROWS_IN_MEMORY = 50_000_000


class LongLineError(NextstopError):
    """A line or a row is past its limit."""


class LineLimit(NamedTuple):
    """The largest size of one line, without its line end."""

    size: int
    unit: str

    def error(self, where: str, remedy: str = "Shorten or remove it.") -> LongLineError:
        return LongLineError(f"{where} is past the limit of {self.size:,} {self.unit}. {remedy}")


# The bytes are those of UTF-8. A row takes several lines where a quoted cell does.
ROW_LIMIT = LineLimit(2_000_000, "bytes in a row")
# A line of JSON Lines or of lists may hold a whole history.
LINE_LIMIT = LineLimit(32_000_000, "characters in a line")
# A JSON array is parsed whole, and takes several times its size in memory.
JSON_DOCUMENT_CHARACTERS = 250_000_000

# A workbook or a Parquet file is unpacked in memory, and is refused if it is past both of these.
MAX_UNPACKED_BYTES = 250_000_000
MAX_UNPACKED_RATIO = 200


def require_rows(rows: int, origin: object, settings: DatasetSettings) -> None:
    """Refuse a dataset that has too many `rows`, counting those of `origin`."""
    most = MAX_ROWS if settings.splits_user_by_user else min(MAX_ROWS, MAX_ROWS_IN_MEMORY)
    if rows > most:
        which = f" for the split {settings.split.method}" * (most < MAX_ROWS)
        raise NextstopError(
            f"{origin} takes the dataset past the limit of {most:,} rows{which}. Use a shorter "
            "period, or a sample of the users."
        )


def require_rows_at_once(rows: int, origin: object) -> None:
    """Refuse to parse too many `rows` of `origin` in one go."""
    if rows > MAX_ROWS_IN_MEMORY:
        raise NextstopError(
            f"{origin} is past the limit of {MAX_ROWS_IN_MEMORY:,} rows that are parsed at once. "
            "Save the events as several files, or as Parquet with a column of timestamps."
        )
