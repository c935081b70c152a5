"""Opens a user's file as bytes or as text, whatever it is compressed or packed in."""

import csv
import lzma
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cached_property
from gzip import BadGzipFile
from io import StringIO, TextIOWrapper
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile, is_zipfile

import polars as pl
from bs4 import UnicodeDammit
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook
from xopen import xopen

from ...models import NextstopError
from .limits import MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO, LineLimit

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

_WORKBOOKS = {".xlsx", ".xlsm", ".xls", ".ods"}
_SAMPLE_BYTES = 1 << 23
_BLOCK = 1 << 20  # less than any limit on a line
_NOT_ASCII = bytes(range(128, 256))
_DAMAGE = (BadGzipFile, BadZipFile, EOFError, zlib.error, lzma.LZMAError, ZstdError, CalamineError)


@dataclass(frozen=True)
class File:
    """A file, plain or compressed, or one `member` of a zip or of a workbook.

    Attributes:
        given_encoding: If it is None, UTF-8 and UTF-16 are tried, and then Western encodings.
        member: A name or a glob, which is needed only if the file has several members.
        if_several: The remedy that the error suggests if no single member is chosen.
        quotes: Whether double quotes enclose cells, as in CSV, or are ordinary characters.
    """

    path: Path
    given_encoding: str | None = None
    member: str | None = None
    if_several: str = "Choose one with --set member=NAME"
    quotes: bool = True

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def suffixes(self) -> set[str]:
        """The last two suffixes of the file's name, or of its zip member's, in lower case."""
        return set(PurePosixPath((self._zipped or self.path.name).lower()).suffixes[-2:])

    @property
    def is_quoted(self) -> bool:
        """A sheet comes as CSV, whatever `quotes` says of the dataset's other files."""
        return self.quotes or bool(self.suffixes & _WORKBOOKS)

    @cached_property
    def encoding(self) -> str:
        if self.given_encoding or self.suffixes & _WORKBOOKS:
            return self.given_encoding or "utf-8"
        with self.binary() as file:
            start = file.read(_SAMPLE_BYTES) + file.readline(_BLOCK)
        if len(start) == _SAMPLE_BYTES + _BLOCK:  # a long line was cut, perhaps within a character
            start = start.rstrip(_NOT_ASCII)
        even = start + bytes(2 + len(start) % 2)  # a line of UTF-16 may end in half a character
        read = UnicodeDammit(even, user_encodings=["utf-8", "cp1252", "latin-1"])
        return read.original_encoding or "utf-8"

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        with self._named_errors(), ExitStack() as stack:
            if self._zipped:
                archive = stack.enter_context(ZipFile(self.path))
                yield stack.enter_context(archive.open(self._zipped))
            else:
                yield stack.enter_context(xopen(self.path, "rb", threads=0))

    def start(self, characters: int) -> str:
        """The text up to this length."""
        with self._text() as text:
            return text.read(characters)

    def members(self) -> list[str]:
        """The names of a zip's files, or of a workbook's sheets. Other files have none."""
        if self.path.suffix.lower() in _WORKBOOKS:
            return list(self._sheets())
        if self.path.suffix.lower() != ".zip":
            return []
        with self._named_errors(), ZipFile(self.path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/")]
        return [name for name in names if not PurePosixPath(name).name.startswith(".")]

    def lines(self, limit: LineLimit) -> Iterator[str]:
        """The lines, with plain line ends and no byte order mark. A sheet comes as CSV."""
        for block in self.blocks(limit):
            yield from StringIO(block)

    def blocks(self, limit: LineLimit) -> Iterator[str]:
        """The text in blocks of whole lines. A line is refused as soon as it passes `limit`."""
        with self._text() as text:
            number = 1
            while start := text.read(_BLOCK):
                number += start.count("\n")
                begun = len(start) - start.rfind("\n") - 1
                rest = text.readline(limit.size - begun + 1)
                if begun + len(rest) - rest.endswith("\n") > limit.size:
                    yield start[: len(start) - begun]  # a caller may stop before the long line
                    raise limit.error(f"{self}, line {number}")
                yield start + rest
                number += 1

    def require_unpackable(self) -> None:
        """Refuse a compressed file that unpacks to too much, without holding any of it."""
        with self.binary() as file:
            file.seek(self._room)
            if file.read(1):
                self.require_room(self._room + 1)

    def require_room(self, unpacked_bytes: int) -> None:
        """Refuse the file if `unpacked_bytes` is large, and out of all proportion to its size."""
        if unpacked_bytes > self._room:
            raise NextstopError(
                f"{self} unpacks past the limit of {MAX_UNPACKED_BYTES:,} bytes, and to over "
                f"{MAX_UNPACKED_RATIO} times its size. Remove its huge cells, or save it as CSV."
            )

    @property
    def _room(self) -> int:
        return max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * self.path.stat().st_size)

    @contextmanager
    def _text(self) -> Iterator[IO[str]]:
        if self.suffixes & _WORKBOOKS:
            with self._named_errors():
                yield StringIO(self._sheet)
            return
        marked = {"utf-8": "utf-8-sig", "utf-16le": "utf-16", "utf-16be": "utf-16"}
        encoding = marked.get(self.encoding, self.encoding)
        with self.binary() as file:
            yield TextIOWrapper(file, encoding)

    @cached_property
    def _zipped(self) -> str | None:
        """The name of the chosen member, if the file is a zip."""
        return self._chosen(self.members()) if self.path.suffix.lower() == ".zip" else None

    @cached_property
    def _sheet(self) -> str:
        sheets = self._sheets()
        rows = sheets[self._chosen(list(sheets))].to_python(skip_empty_area=False)
        csv.writer(text := StringIO(), lineterminator="\n").writerows(map(_cells, rows))
        return text.getvalue()

    def _sheets(self) -> dict[str, CalamineSheet]:
        """A workbook's sheets by name, less the empty ones."""
        self.require_unpackable()
        with self.binary() as file:
            if is_zipfile(file):  # as all workbooks are but .xls, which is not packed
                self.require_room(sum(part.file_size for part in ZipFile(file).infolist()))
        with self.binary() as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
        return {name: sheet for name, sheet in sheets.items() if sheet.height}

    def _chosen(self, names: Sequence[str]) -> str:
        wanted = (self.member or "*").lower()
        found = [name for name in names if name == self.member]
        found = found or [n for n in names if len(names) == 1 or fnmatchcase(n.lower(), wanted)]
        if len(found) != 1:
            listed = ", ".join(repr(name[:80]) for name in names[:20])
            choose = f"holds {listed}. {self.if_several}"
            raise NextstopError(f"{self} {choose if names else 'is empty'}.")
        return found[0]

    @contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError as error:
            raise NextstopError(f"There is no file {self}.") from error
        except UnicodeError as error:
            raise NextstopError(
                f"{self} is not text in {self.encoding} throughout ({error}). Save it as CSV in "
                "UTF-8, or set `encoding`, for example to cp1252 or shift_jis."
            ) from error
        except (*_DAMAGE, csv.Error, pl.exceptions.PolarsError) as error:
            raise NextstopError(f"{self} is damaged, or not what its name says: {error}") from error


def _cells(row: Sequence[object]) -> list[object]:
    """Write a sheet's whole floats as integers, so that the id 7 does not become 7.0."""
    return [
        int(Decimal(repr(cell))) if isinstance(cell, float) and cell.is_integer() else cell
        for cell in row
    ]
