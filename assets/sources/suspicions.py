"""Warnings about events that could be read, but may not say what their owner thinks."""

import polars as pl

from .batches import in_batches, row_counts
from .delimited import Delimited
from .source import Source

_ROUNDED_ID = r"^\d[.,]\d+E\+\d\d$"
_MAY_HAVE_A_TWIN = r"[^ -~]|\.0+$"
_INVISIBLE = "[\u00ad\u200b-\u200f\u2060\ufeff]"


def about_file(source: Source, events: pl.LazyFrame) -> list[str]:
    file, found = source.file, list(source.warnings)
    if isinstance(source, Delimited) and not (file.given_encoding or "utf" in file.encoding):
        found.append(
            f"{file.path.name} is not Unicode, and is read as {file.encoding}. If its letters look "
            "wrong, set `encoding`."
        )
    for name in ("user_id", "item_id"):
        marked = events.select(name).filter(pl.col(name).str.contains("E+", literal=True))
        first = marked.filter(pl.col(name).str.contains(_ROUNDED_ID)).head(1)
        if len(rounded := first.collect().to_series()):
            found.append(
                f"{file.path.name} has ids such as {rounded[0]!r}. If a spreadsheet has rounded "
                "long numbers, different ids have become one: export them as text."
            )
    return found


def about_twin_ids(events: pl.LazyFrame) -> list[str]:
    """Name a pair of ids that differ only in Unicode form, in a kind of space, or by `.0`."""
    found = []
    for side in ("user", "item"):
        ids = events.select(id=f"{side}_id")
        if not ids.select(pl.col("id").str.contains(_MAY_HAVE_A_TWIN).any()).collect().item():
            continue
        plain = pl.col("id").str.normalize("NFKC").str.replace_all(_INVISIBLE, "")
        twins = (
            row_counts(in_batches(ids))
            .group_by(plain=plain.str.replace(r"^(-?\d+)\.0+$", "$1"))
            .agg(pl.col("id").sort())
            .filter(pl.col("id").list.len() > 1)
            .sort("plain")
        )
        for first, second, *_ in twins["id"].head(1):
            found.append(
                f"{len(twins):,} {side}(s) seem to have two spellings, such as {first[:60]!a} and "
                f"{second[:60]!a}. They count as different {side}s until they are spelt alike."
            )
    return found
