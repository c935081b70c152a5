"""Fast forms of operations that Polars does slowly on millions of rows with several keys."""

from collections.abc import Sequence
from itertools import count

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
    """Number the ids from 0 in their sorted order. A missing id gets -1.

    Long text is slow to look up, so its hash is. If two ids share one, another seed is taken.
    """
    if not ids.count():
        return pl.repeat(-1, len(ids), dtype=pl.Int64, eager=True).alias(ids.name)
    for seed in count():
        hashes = ids.hash(seed)
        first = hashes.arg_unique()
        distinct = ids.gather(first)
        codes = hashes.replace_strict(hashes.gather(first), pl.int_range(len(first), eager=True))
        if distinct.gather(codes).equals(ids):
            break
    return (distinct.rank("ordinal").cast(pl.Int64) - 1).fill_null(-1).gather(codes)


def on_all_cores(column: pl.Series, change: pl.Expr) -> pl.Series:
    """Evaluate `change`, with `column` as `pl.first()`. A Series' methods would use one core."""
    return column.to_frame().lazy().select(change).collect(engine="streaming").to_series()


def stable_order(keys: Sequence[pl.Series]) -> pl.Series:
    """The row indices that sort by `keys`, the first key first. Ties keep their order."""
    order = pl.int_range(len(keys[0]), dtype=pl.UInt32, eager=True)
    for key in reversed(keys):
        step = key.rechunk().gather(order).to_frame()
        order = order.gather(step.select(pl.arg_sort_by(key.name, maintain_order=True)).to_series())
    return order
