"""Distances between the places in a table's rows."""

import polars as pl

from ...models.data import EARTH_RADIUS_KM


def km_from(latitude: pl.Expr, longitude: pl.Expr) -> pl.Expr:
    """The haversine distance of each row's place from another. It is null if either is unknown."""
    here, there = pl.col("latitude").radians(), latitude.radians()
    across = (pl.col("longitude") - longitude).radians()
    share = ((here - there) / 2).sin() ** 2 + here.cos() * there.cos() * (across / 2).sin() ** 2
    return 2 * EARTH_RADIUS_KM * share.clip(0, 1).sqrt().arcsin()
