"""How large a user's file may be, so that one mistaken file cannot use up the memory."""

from typing import NamedTuple

from ...models import NextstopError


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
