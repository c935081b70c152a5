"""Reads Parquet, with the columns that a Hive partition keeps in the names of its folders."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, groupby
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import polars as pl

from ...models import NextstopError
from ..settings import DatasetSettings
from .batches import batch_numbers
from .columns import folded
from .file import File
from .paths import PARQUET, file_digest, partition_folders
from .source import SAMPLE_LENGTH, SAMPLE_ROWS, Reject, Source, Stored, as_text

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_UUID = r"^(.{8})(.{4})(.{4})(.{4})(.{12})$"


@dataclass(frozen=True)
class Parquet(Source):
    """A field of a struct is a column too, with a dotted name.

    Attributes:
        partition: The values that the file's folders give to columns which it does not have.
        int96: The columns of Spark's older times, which are in UTC but do not say so.
    """

    partition: dict[str, str]
    int96: frozenset[str]

    unit = "row"

    @classmethod
    def open(cls, file: File) -> Self:
        file.require_unpackable()
        with _opened(file) as parquet:
            file.require_room(sum(c.total_uncompressed_size for c in _chunks(parquet.metadata)))
            int96, _ = _odd_types(parquet)
            top, empty = parquet.schema_arrow.names, parquet.schema_arrow.empty_table()
            first = _fields(next(parquet.iter_batches(SAMPLE_ROWS), empty))
            shown = [_examples(column, is_utc=name in int96) for name, column in first.items()]
        partition = {k: value for k, value in _partition(file.path).items() if k not in first}
        sample = [[*row, *partition.values()] for row in zip(*shown, strict=True)]
        nested = frozenset(first.keys() - set(top))
        return cls(file, [*first, *partition], sample, partition, int96, nested=nested)

    def stored(self, number: int) -> Stored:
        if (name := self.header[number]) in self.partition:
            return super().stored(number)
        with _opened(self.file) as parquet:
            kind = _series(_fields(parquet.schema_arrow.empty_table())[name]).dtype
            noted = [c.statistics for c in _chunks(parquet.metadata) if c.path_in_schema == name]
        if kind.is_integer() and noted and all(each and each.has_min_max for each in noted):
            return Stored(kind, (min(each.min for each in noted), max(each.max for each in noted)))
        return Stored(kind)

    def locate(self, rows: Collection[int]) -> dict[int, int]:
        return {row: row + 1 for row in rows}

    def _read(self, numbers: set[int], rejects: list[Reject] | None) -> pl.DataFrame:
        return next(self._row_groups(numbers, whole=True))

    def _batches(self, numbers: set[int], rejects: list[Reject] | None) -> Iterator[pl.DataFrame]:
        return self._row_groups(numbers, whole=False)

    def _row_groups(self, numbers: set[int], *, whole: bool) -> Iterator[pl.DataFrame]:
        """Read the file's row groups: all at once if `whole`, and else a batch at a time."""
        names, text_bytes = {self.header[number]: str(number) for number in numbers}, 0
        wanted = sorted(names.keys() - self.partition.keys())
        with _opened(self.file) as parquet:
            sizes = [parquet.metadata.row_group(n).num_rows for n in range(parquet.num_row_groups)]
            batch_of = [0] * len(sizes) if whole else batch_numbers(sizes).to_list()
            batches = [list(each) for _, each in groupby(range(len(sizes)), batch_of.__getitem__)]
            for groups in batches or [[]]:
                self._require_room(rows := sum(sizes[group] for group in groups))
                stored = _fields(parquet.read_row_groups(groups, wanted))
                frame = pl.DataFrame(
                    pl.repeat(self.partition[name], rows, eager=True).alias(number)
                    if name in self.partition
                    else _series(stored[name], is_utc=name in self.int96).alias(number)
                    for name, number in names.items()
                )
                # The footer counts a repeated text once, and so does the frame until it is trimmed.
                lengths = frame.select(pl.col(pl.String).str.len_bytes().cast(pl.Int64).sum())
                self.file.require_room(text_bytes := text_bytes + sum(c.item() for c in lengths))
                yield frame

    def _as_cells(self, column: pl.Series) -> pl.Series:
        return as_text(column)

    def _lines(self) -> Iterator[int]:
        return count(1)


def reading_notes(paths: list[Path], settings: DatasetSettings) -> dict[str, object]:
    """What decides the events of Parquet files, besides their bytes and the settings.

    That is the partitions that the settings use, and the types that 0.1.0 read wrongly. So these
    keys must never be reworded. Most datasets have none, and keep their fingerprint.
    """
    columns, notes = settings.columns, dict[str, object]()
    used = set(map(folded, settings.read_columns().values()))
    ids = {folded(columns.user), folded(columns.item)}
    is_local = settings.time.zone != "UTC" or columns.utc_offset
    for number, footer in enumerate(map(_footer, paths)):
        if values := {key: each for key, each in footer.partition.items() if folded(key) in used}:
            notes[f"partition {number}"] = values
        if ids & set(map(folded, footer.decimals)):
            notes["decimal ids are whole numbers"] = True
        if is_local and used & set(map(folded, footer.int96)):
            notes["INT96 times are in UTC"] = True
    return notes


def declared_rows(path: Path) -> int:
    """How many rows a Parquet file says that it has. Any other file gives 0."""
    return _footer(path).rows


class _Footer(NamedTuple):
    rows: int
    partition: dict[str, str]
    int96: frozenset[str] = frozenset()
    decimals: frozenset[str] = frozenset()


def _footer(path: Path) -> _Footer:
    is_parquet = set(path.name.lower().split(".")[1:]) & {ending[1:] for ending in PARQUET}
    return _read_footer(path, file_digest(path)) if is_parquet else _Footer(0, {})


@lru_cache(maxsize=1 << 16)
def _read_footer(path: Path, _: str) -> _Footer:
    """It is empty for a file that cannot be opened, which its reader will report."""
    with suppress(NextstopError), _opened(File(path)) as parquet:
        absent = _partition(path).keys() - set(parquet.schema_arrow.names)
        partition = {key: _partition(path)[key] for key in absent}
        return _Footer(parquet.metadata.num_rows, partition, *_odd_types(parquet))
    return _Footer(0, {})


def _chunks(footer: Any) -> Iterator[Any]:
    """What a file's footer says of each column in each row group."""
    groups = (footer.row_group(number) for number in range(footer.num_row_groups))
    return (group.column(number) for group in groups for number in range(group.num_columns))


def _odd_types(parquet: Any) -> tuple[frozenset[str], frozenset[str]]:
    """The columns of INT96 times, and those of numbers with a fixed count of decimal places."""
    int96 = frozenset(each.path for each in parquet.schema if each.physical_type == "INT96")
    return int96, frozenset(each.path for each in parquet.schema if each.scale > 0)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    """The file in Arrow's reader, set to keep a repeated text once."""
    import pyarrow as pa  # it is slow to load, and only this format needs it
    import pyarrow.parquet as pq

    with file.binary() as binary:
        try:
            footer = pq.read_metadata(binary)
            texts = [c.path for c in footer.schema if c.logical_type.type == "STRING"]
            plain: Collection[str] = footer.schema.to_arrow_schema().names
            options = {"coerce_int96_timestamp_unit": "us", "pre_buffer": False}
            kept_once = [name for name in texts if name in plain]
            yield pq.ParquetFile(binary, metadata=footer, read_dictionary=kept_once, **options)
        except (pa.ArrowException, OSError) as error:
            raise NextstopError(f"{file} is damaged, or not what its name says: {error}") from error


def _partition(path: Path) -> dict[str, str]:
    """The keys and values of the folders, such as `day=2024-03-01`, that a file lies in."""
    pairs = (folder.split("=", 1) for folder in partition_folders(path))
    return {key: unquote(value.replace(_NO_PARTITION, "")) for key, value in pairs}


def _fields(table: Any) -> dict[str, Any]:
    """The columns of an Arrow table by name, each struct followed by its fields."""
    import pyarrow as pa

    def with_fields(name: str, column: Any) -> Iterator[tuple[str, Any]]:
        yield name, column
        if pa.types.is_struct(column.type):
            for field, values in zip(column.type, column.flatten(), strict=True):
                yield from with_fields(f"{name}.{field.name}", values)

    columns = zip(table.column_names, pa.table(table).columns, strict=True)
    return dict(pair for name, column in columns for pair in with_fields(name, column))


def _examples(column: Any, *, is_utc: bool) -> list[str]:
    """Text for guessing. Nested values give none, since they may be large and are rarely used."""
    if column.type.num_fields:
        return [""] * len(column)
    return as_text(_series(column, is_utc=is_utc)).str.head(SAMPLE_LENGTH).fill_null("").to_list()


def _series(column: Any, *, is_utc: bool = False) -> pl.Series:
    """An Arrow column in Polars. The types that Polars lacks, or spells badly, become text."""
    import pyarrow as pa

    kind = column.type
    if pa.types.is_dictionary(kind):
        parts = (
            _series(pa.chunked_array([part.dictionary])).gather(pl.Series(part.indices))
            for part in column.chunks
        )
        return pl.concat([_series(pa.chunked_array([], kind.value_type)), *parts])
    if isinstance(kind, pa.BaseExtensionType):
        stored = pl.Series(column.cast(kind.storage_type))
        if kind.extension_name == "arrow.uuid":
            return stored.bin.encode("hex").str.replace(_UUID, "$1-$2-$3-$4-$5")
        return stored
    if pa.types.is_decimal(kind):  # the id 1 is stored as 1.000000000, and 0 is spelt 0E-9
        text = pl.Series(column.cast(pa.string()))
        return text.str.replace(r"^0E.*", "0").str.replace(r"\.0+$", "")
    if pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
        return pl.Series(column.cast(pa.string()))
    series = pl.Series(column)
    return series.dt.replace_time_zone("UTC") if is_utc else series
