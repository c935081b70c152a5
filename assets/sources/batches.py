"""Reads and writes a table in batches of rows, so that it never has to fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from math import ceil
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

BATCH_ROWS = 1_000_000

# A change that can be made to a whole table, or to each of its batches in turn.
Step = Callable[[pl.LazyFrame], pl.LazyFrame]

_BATCHES_TO_A_MERGE = 4
_ROW_GROUP = 125_000
# These columns have few distinct values. A dictionary of ids would cost more time than it saves.
_IN_DICTIONARY = ["category", "domain", "hour_of_week", "part", "split"]


def scan(paths: Path | list[Path]) -> pl.LazyFrame:
    """Our own Parquet files as one table. Nothing in a path is taken for a pattern."""
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False)


def length(table: pl.LazyFrame) -> int:
    rows: int = table.select(pl.len()).collect().item()
    return rows


def batch_numbers(sizes: Sequence[int] | pl.Series) -> pl.Series:
    """For groups of rows with these `sizes`, laid end to end, the batch that each belongs to."""
    rows = pl.Series(sizes, dtype=pl.Int64)
    return ((rows.cum_sum() - rows) // BATCH_ROWS).rle_id()


def in_batches(table: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """The rows of a `scan` in their order. An empty table gives one empty batch."""
    for start in range(0, max(length(table), 1), BATCH_ROWS):
        yield table.slice(start, BATCH_ROWS).collect()


def in_batches_of_users(table: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """Like `in_batches`, for a table that is sorted by user. No user is cut in two."""
    if length(table) <= BATCH_ROWS:
        yield table.collect()
        return
    users = table.group_by("user_id", maintain_order=True).len().collect()["len"]
    sizes = np.bincount(batch_numbers(users), users).astype(np.int64)
    for start, stop in pairwise([0, *sizes.cumsum().tolist()]):
        yield table.slice(start, stop - start).collect()


def spread_sample(table: pl.LazyFrame) -> pl.DataFrame:
    """Evenly spaced rows of a `scan`, about as many as a batch holds."""
    step = max(1, ceil(length(table) / BATCH_ROWS))
    return pl.concat(batch.gather_every(step) for batch in in_batches(table))


def write_batches(path: Path, batches: Iterable[pl.DataFrame]) -> pl.LazyFrame:
    """Write one or more batches as one Parquet file, and return its `scan`."""
    import pyarrow.parquet as pq  # it is slow to load, and most commands write no table

    options = {"use_dictionary": _IN_DICTIONARY, "write_statistics": ["user_id"]}

    def write(batch: pl.DataFrame) -> None:
        for rows in batch.iter_slices(_ROW_GROUP):
            writer.write_table(rows.to_arrow())

    batch = next(rest := iter(batches))
    schema = batch.clear().to_arrow().schema
    with (
        path.open("wb") as file,
        pq.ParquetWriter(file, schema, compression="lz4", **options) as writer,
        ThreadPoolExecutor(1) as background,  # a batch is written while the next one is made
    ):
        writing = background.submit(write, batch)
        for batch in rest:
            writing.result()
            writing = background.submit(write, batch)
        writing.result()
    return scan(path)


def summed_up(batches: Iterable[pl.DataFrame], grouping: Step) -> pl.DataFrame:
    """What `grouping` gives for one or more `batches` as one table.

    It must give the same when some rows are replaced by its result for them, as a sum does. Memory
    then follows the number of groups. A `group_by` of the whole table, even a streaming one, holds
    most of its rows once there are many groups.
    """
    parts = list[pl.DataFrame]()
    for batch in batches:
        parts.append(batch)
        if sum(map(len, parts[1:])) > len(parts[0]) + _BATCHES_TO_A_MERGE * BATCH_ROWS:
            parts = [grouping(pl.concat(parts).lazy()).collect()]
    return grouping(pl.concat(parts).lazy()).collect()


def row_counts(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Each distinct row of one or more `batches`, in no fixed order, with its count as `len`."""
    counted = (batch.with_columns(len=pl.lit(1, pl.get_index_type())) for batch in batches)
    return summed_up(counted, lambda rows: rows.group_by(pl.exclude("len")).agg(pl.sum("len")))


def count_distinct(table: pl.LazyFrame, columns: Sequence[str]) -> int:
    """How many distinct rows `columns` have, judging by their 64-bit hashes."""
    hashes = _sorted_hashes(table, columns)
    return len(hashes) - int(np.count_nonzero(hashes[1:] == hashes[:-1]))


def repeated_rows(table: pl.LazyFrame, columns: Sequence[str]) -> pl.Series:
    """The sorted numbers of the rows that equal an earlier one in `columns`.

    Only the rows' hashes are all held at once. Rows that share one are then compared.
    """
    key, hashes = pl.struct(columns), _sorted_hashes(table, columns)
    shared = np.unique(hashes[1:][hashes[1:] == hashes[:-1]])
    del hashes
    found = [pl.Series("index", dtype=pl.get_index_type())]
    for start in range(0, len(shared), BATCH_ROWS):
        some = pl.Series(shared[start : start + BATCH_ROWS]).implode()
        suspects = table.select(columns).with_row_index().filter(key.hash().is_in(some)).collect()
        found.append(suspects.filter(~key.is_first_distinct())["index"])
    return pl.concat(found).sort()


def _sorted_hashes(table: pl.LazyFrame, columns: Sequence[str]) -> NDArray[np.uint64]:
    hashes = table.select(pl.struct(columns).hash()).collect().to_series().to_numpy(writable=True)
    hashes.sort()
    return hashes
