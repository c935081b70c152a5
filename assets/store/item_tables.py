"""The columns of a dataset's tables of places and of items, which come back with each item.

They are no input of any stage. So a corrected name or price shows at once, and retrains nothing.
"""

from pathlib import Path

import polars as pl

from ...models import NextstopError
from ..settings import DatasetSettings
from ..sources import PLACE, read_table
from .workspace import Dataset

ITEM_COLUMNS = "item_columns"  # the table's name in an export

# What a list itself holds. An item's column of such a name gets the prefix `item_`.
_TAKEN = {"user_id", "rank", "item_id", "score", "fallback", "reason", "distance_km", "domain"}
# A leading zero, or more digits than a float holds, marks a code and not a quantity.
_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?$"


def item_columns(dataset: Dataset) -> tuple[pl.DataFrame | None, list[str]]:
    """The tables as one, by `id`, with a warning for each that cannot be read."""
    settings, found, warnings = dataset.settings, None, []
    for path in item_files(dataset):
        try:
            table = read_columns(path, settings)
        except (NextstopError, OSError) as error:
            warnings.append(f"The columns of {path.name} are missing or out of date. {error}")
            continue
        if found is not None:
            own = table.drop(found.drop("id").columns, strict=False)
            table = found.join(own, on="id", how="full", coalesce=True)
        found = table
    return found, warnings


def item_files(dataset: Dataset) -> list[Path]:
    settings = dataset.settings
    items = settings.content.items if settings.content else None
    names = dict.fromkeys(name for name in (settings.places, items) if name)
    return [dataset.workspace.root / Path(name).expanduser() for name in names]


def read_columns(path: Path, settings: DatasetSettings) -> pl.DataFrame:
    """One table. A column that holds only plain numbers gives numbers, and any other text."""
    table = read_table(path, "item", settings)
    return pl.DataFrame([_named(_typed(column), table.columns) for column in table])


def _typed(column: pl.Series) -> pl.Series:
    if column.name in ("id", *PLACE) or not column.count():
        return column
    if not column.str.contains(_NUMBER).all():
        return column
    return column.cast(pl.Float64 if column.str.contains(".", literal=True).any() else pl.Int64)


def _named(column: pl.Series, others: list[str]) -> pl.Series:
    name = column.name
    while name in _TAKEN or (name != column.name and name in others):
        name = f"item_{name}"
    return column.alias(name)
