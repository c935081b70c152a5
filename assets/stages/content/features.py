"""The stored features of both sides, and the transforms that made them."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from ....models import Log, NextstopError
from ....models.data import Features
from ...sources import Side
from ...store import Result

_VECTOR = pl.List(pl.Float32())
COLUMNS = pl.Schema(
    {
        "column": pl.String(),
        "kind": pl.String(),
        "terms": pl.Int64(),
        "filled": pl.Float64(),
        "edges": pl.List(pl.Float64()),
    }
)
TERMS = pl.Schema(
    {"column": pl.String(), "term": pl.String(), "idf": pl.Float32(), "vector": _VECTOR}
)
FEATURES = pl.Schema({"id": pl.String(), "vector": _VECTOR})


def as_lists(matrix: Features) -> pl.Series:
    return pl.Series(np.ascontiguousarray(matrix)).arr.to_list()


def as_matrix(lists: pl.Series) -> Features:
    return np.asarray(lists.explode().to_numpy(writable=True).reshape(len(lists), -1))


@dataclass(frozen=True)
class Content:
    """Three tables, each with a column `side`. See `Transform` for the first two.

    Attributes:
        features: The `vector` of each `id`. Items stand in the catalogue's order.
    """

    columns: pl.DataFrame
    terms: pl.DataFrame
    features: pl.DataFrame

    @classmethod
    def empty(cls) -> Self:
        return cls(
            *(pl.DataFrame(schema={**s, "side": pl.String}) for s in (COLUMNS, TERMS, FEATURES))
        )

    @classmethod
    def read(cls, result: Result) -> Self:
        return cls(*(result.table(f"content_{table.name}") for table in fields(cls)))

    def write(self, folder: Path) -> None:
        for table in fields(self):
            getattr(self, table.name).write_parquet(folder / f"content_{table.name}.parquet")

    def with_rows(self, side: Side, **tables: pl.DataFrame) -> Self:
        """With more rows of `side` in the named tables."""
        own = {name: table.with_columns(side=pl.lit(side)) for name, table in tables.items()}
        return replace(self, **{name: pl.concat([getattr(self, name), own[name]]) for name in own})

    def with_arrivals(self, side: Side, table: pl.DataFrame, path: Path) -> Self:
        """With the features of the rows of `table`, which is from `path`. Nothing is fitted."""
        from .transform import Transform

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
        """The `log` with its items' features, and those of its histories' users."""
        items, users = (self.features.filter(side=side) for side in ("item", "user"))
        catalogue = replace(
            log.catalogue, content=as_matrix(items["vector"]) if len(items) else None
        )
        if users.is_empty():
            return replace(log, catalogue=catalogue)
        wanted = user_ids.to_frame("id").with_row_index("history")
        found = wanted.join(users.unique("id", keep="last"), on="id")
        matrix = np.zeros((len(wanted), len(users["vector"][0])), np.float32)
        if len(found):
            matrix[found["history"]] = as_matrix(found["vector"])
        catalogue = replace(catalogue, user_width=matrix.shape[1])
        return replace(log, catalogue=catalogue, user_content=matrix)
