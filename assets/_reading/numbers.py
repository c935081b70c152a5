"""Numbers as people write them."""

import polars as pl

DEGREES = {"latitude": 90, "longitude": 180}


def as_number(text: pl.Expr) -> pl.Expr:
    """Null where it is no number. A comma may stand for the point."""
    return text.str.replace_many([",", "−"], [".", "-"]).cast(pl.Float64, strict=False)


def bounded_number(role: str, limit: int) -> pl.Expr:
    """A column of text as numbers, null where one cannot be read or is past ±`limit`."""
    number = as_number(pl.col(role))
    return pl.when(number.abs() <= limit).then(number)
