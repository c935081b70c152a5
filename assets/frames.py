"""What Polars does slowly on millions of rows with keys of several columns, done by single ones."""

from collections.abc import Sequence

import polars as pl


def repeated(frame: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """Which rows equal an earlier one in `columns`. Only those that share a hash are compared."""
    keys = frame.select(columns)
    hashes = keys.hash_rows()
    ordered = hashes.sort()
    suspects = hashes.is_in(ordered.filter(ordered == ordered.shift()).implode())
    again = ~keys.filter(suspects).to_struct().is_first_distinct()
    return suspects.clone().scatter(suspects.arg_true(), again)


def numbered(ids: pl.Series) -> pl.Series:
    """Each id's place among the sorted, distinct ones. A missing one gets -1."""
    distinct = pl.Enum(ids.unique().drop_nulls().sort())
    return ids.cast(distinct).to_physical().cast(pl.Int64).fill_null(-1)


def stable_order(keys: Sequence[pl.Series]) -> pl.Series:
    """The rows in the order of the first of `keys`, then of the second, and so on."""
    order = pl.int_range(len(keys[0]), dtype=pl.UInt32, eager=True)
    for key in reversed(keys):
        step = key.rechunk().gather(order).to_frame()
        order = order.gather(step.select(pl.arg_sort_by(key.name, maintain_order=True)).to_series())
    return order
