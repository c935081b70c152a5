"""Parses numbers as people write them."""

import polars as pl

DEGREES = {"latitude": 90, "longitude": 180}
_MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N"]


def as_number(text: pl.Expr) -> pl.Expr:
    """Parse text as floats, with null for what is no number. A comma may stand for the point."""
    return text.str.replace_many([",", "−"], [".", "-"]).cast(pl.Float64, strict=False)


def bounded_number(column: pl.Series, limit: int) -> pl.Expr:
    """Parse a frame's `column`, with null for a number that is unreadable or past ±`limit`."""
    number = as_number(pl.col(column.name)) if column.dtype == pl.String else pl.col(column.name)
    return pl.when(number.abs() <= limit).then(number)


def unless_missing(column: str) -> pl.Expr:
    """A text column, with null in place of markers of a missing value, such as NA or NULL."""
    return pl.when(~pl.col(column).is_in(_MISSING)).then(column)
