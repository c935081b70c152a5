"""Numbers as people write them."""

import polars as pl

DEGREES = {"latitude": 90, "longitude": 180}
_MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N"]


def as_number(text: pl.Expr) -> pl.Expr:
    """Null where it is no number. A comma may stand for the point."""
    return text.str.replace_many([",", "−"], [".", "-"]).cast(pl.Float64, strict=False)


def bounded_number(role: str, limit: int) -> pl.Expr:
    """A column of text as numbers, null where one cannot be read or is past ±`limit`."""
    number = as_number(pl.col(role))
    return pl.when(number.abs() <= limit).then(number)


def unless_missing(column: str) -> pl.Expr:
    """A column of text, null where R, pandas or a database has written that there is no number."""
    return pl.when(~pl.col(column).is_in(_MISSING)).then(column)
