"""Writes a long stream of CSV rows as several files, so that each can be parsed by itself.

A table that only grows at its end keeps all its files but the last, and those are not parsed again.
"""

from io import BufferedWriter
from pathlib import Path

ROWS_IN_A_PART = 1_000_000


class Parts:
    """Takes the header and then each row in one call of `write`. Every file gets the header."""

    def __init__(self, folder: Path) -> None:
        self.paths = [folder / "rows.csv"]
        self._file: BufferedWriter = self.paths[0].open("wb")
        self._header, self._rows = b"", 0

    def write(self, row: bytes) -> None:
        if self._rows == ROWS_IN_A_PART:
            self.close()
            self.paths.append(self.paths[0].with_stem(f"rows-{len(self.paths) + 1}"))
            self._file, self._rows = self.paths[-1].open("wb"), 0
            self._file.write(self._header)
        self._rows += bool(self._header)
        self._header = self._header or row
        self._file.write(row)

    def close(self) -> None:
        self._file.close()
