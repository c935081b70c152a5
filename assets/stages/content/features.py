"""The stored content features of items and users, and the transforms that made them."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ....models import Log, NextstopError
from ...sources import Side
from ...store import Result
from .transform import COLUMNS, TERMS, VECTOR, Transform, as_lists, as_matrix

FEATURES = pl.Schema({"id": pl.String(), "vector": VECTOR})


@dataclass(frozen=True)
class Content:
    """The content of a dataset. Each table has a column `side`, which is `item` or `user`.

    Attributes:
        columns, terms: The tables of each side's fitted `Transform`.
        features: The `vector` of each `id`. Items stand in the catalogue's order.
    """

    columns: pl.DataFrame
    terms: pl.DataFrame
    features: pl.DataFrame

    @classmethod
    def empty(cls) -> Self:
        schemas = ({**schema, "side": pl.String()} for schema in (COLUMNS, TERMS, FEATURES))
        return cls(*(pl.DataFrame(schema=schema) for schema in schemas))

    @classmethod
    def read(cls, result: Result) -> Self:
        return cls(*(result.table(f"content_{table.name}") for table in fields(cls)))

    def write(self, folder: Path) -> None:
        for table in fields(self):
            getattr(self, table.name).write_parquet(folder / f"content_{table.name}.parquet")

    def with_rows(self, side: Side, **tables: pl.DataFrame) -> Self:
        """Return a copy with more rows of `side` in the named tables."""
        new = {name: table.with_columns(side=pl.lit(side)) for name, table in tables.items()}
        return replace(self, **{name: pl.concat([getattr(self, name), new[name]]) for name in new})

    def with_arrivals(self, side: Side, table: pl.DataFrame, path: Path) -> Self:
        """Add the features of new items or users, read from `path`. Nothing is fitted again."""
        transform = Transform(self.columns.filter(side=side), self.terms.filter(side=side))
        if transform.columns.is_empty():
            raise NextstopError(
                f"This model was trained without content of {side}s, so {path} tells it nothing. "
                f"Set content.{side}s in the dataset's file, and run it again."
            )
        if lacking := transform.lacking(table):
            raise NextstopError(
                f"{path} has no column {lacking[0]!r}, which the model reads. It has "
                f"{', '.join(table.columns)}. Add it, even if it is empty."
            )
        return self.with_rows(side, features=table.select("id", vector=as_lists(transform(table))))

    def added_to(self, log: Log, user_ids: pl.Series) -> Log:
        """Return `log` with the features of its items, and of the users of its histories."""
        items, users = (self.features.filter(side=side) for side in ("item", "user"))
        item_features = as_matrix(items["vector"]) if len(items) else None
        catalogue = replace(log.catalogue, content=item_features)
        if users.is_empty():
            return replace(log, catalogue=catalogue)
        wanted = user_ids.to_frame("id").with_row_index("history")
        found = wanted.join(users.unique("id", keep="last"), on="id")
        matrix = np.zeros((len(wanted), len(users["vector"][0])), np.float32)
        if len(found):
            matrix[found["history"]] = as_matrix(found["vector"])
        catalogue = replace(catalogue, user_width=matrix.shape[1])
        return replace(log, catalogue=catalogue, user_content=matrix)
