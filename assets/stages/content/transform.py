"""From a table of content to features: TF-IDF within each column, then an SVD across them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.sparse import csr_matrix, hstack

from ....models.data import Features
from ...settings import Kind
from .terms import bin_edges, guess_kind, terms_of

_MOST_TERMS = 20_000
VECTOR = pl.List(pl.Float32())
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
    {"column": pl.String(), "term": pl.String(), "idf": pl.Float32(), "vector": VECTOR}
)


def as_lists(matrix: Features) -> pl.Series:
    return pl.Series(np.ascontiguousarray(matrix)).arr.to_list()


def as_matrix(lists: pl.Series) -> Features:
    return np.asarray(lists.explode().to_numpy(writable=True).reshape(len(lists), -1))


@dataclass(frozen=True)
class Transform:
    """A fitted map from rows of content to features, kept as two plain tables.

    Attributes:
        columns: Each `column`'s `kind`, and for numbers the `edges` of its bins.
        terms: Each `column`'s `term`s, with their `idf` and their `vector` of features.
    """

    columns: pl.DataFrame
    terms: pl.DataFrame

    @classmethod
    def fit(cls, table: pl.DataFrame, kinds: Mapping[str, Kind], width: int) -> Self | None:
        """Fit to `table`, or return None if it has no terms. Each column weighs the same."""
        columns, terms, blocks = [], [], []
        for cells in _with_position(table).drop("id"):
            kind = kinds.get(cells.name) or _kind(cells)
            edges = bin_edges(cells) if kind == "number" else []
            lists = [] if kind == "ignore" else terms_of(cells, kind, edges)
            if any(lists):
                weighting = _weighting(max_features=_MOST_TERMS)
                blocks.append(weighting.fit_transform(lists))
                idfs = {"term": weighting.get_feature_names_out().tolist(), "idf": weighting.idf_}
                terms.append(pl.DataFrame(idfs).with_columns(column=pl.lit(cells.name)))
                filled = sum(map(bool, lists)) / len(lists)
                columns.append((cells.name, kind, len(weighting.idf_), filled, edges))
        if not columns:
            return None
        vectors = as_lists(_axes(csr_matrix(hstack(blocks)), width))
        table = pl.concat(terms).with_columns(vector=vectors).select(*TERMS).cast(TERMS)
        return cls(pl.DataFrame(columns, COLUMNS, orient="row"), table)

    def lacking(self, table: pl.DataFrame) -> list[str]:
        """The columns that this transform reads and `table` does not have."""
        return [name for name in self.columns["column"] if name not in _with_position(table)]

    def __call__(self, table: pl.DataFrame) -> Features:
        """[rows, C] the features of `table`. Terms that were not seen in fitting are ignored."""
        table, blocks = _with_position(table), []
        for name, kind, edges in self.columns.select("column", "kind", "edges").rows():
            terms = self.terms.filter(column=name)
            weighting = _weighting(vocabulary=terms["term"].to_list())
            weighting.idf_ = terms["idf"].to_numpy()
            blocks.append(weighting.transform(terms_of(table[name], kind, edges)))
        return np.asarray(hstack(blocks) @ as_matrix(self.terms["vector"]), np.float32)


def _kind(cells: pl.Series) -> str:
    if cells.dtype == pl.Struct:
        return "position"
    return "category" if cells.name == "category" else guess_kind(cells.drop_nulls())


def _weighting(**options: object) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer  # slow to import

    return TfidfVectorizer(analyzer=list, sublinear_tf=True, dtype=np.float32, **options)


def _axes(weights: csr_matrix, width: int) -> Features:
    """[terms, C] each term's vector: from an SVD, or one-hot if there are few enough terms."""
    from sklearn.utils.extmath import randomized_svd  # slow to import

    if weights.shape[1] <= width:
        return np.eye(weights.shape[1], dtype=np.float32)
    return np.asarray(randomized_svd(weights, width, random_state=0)[2].T, np.float32)


def _with_position(table: pl.DataFrame) -> pl.DataFrame:
    if table.schema.get("latitude") != pl.Float64:
        return table
    axes = "latitude", "longitude"
    return table.with_columns(coordinates=pl.struct(axes)).drop(axes)
