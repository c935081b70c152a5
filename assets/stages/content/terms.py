"""Turns every kind of column into lists of terms, so that TF-IDF can weight them all."""

from itertools import product

import numpy as np
import polars as pl

from ...settings import Kind
from ...sources import as_number

_SEPARATORS = "[|;]"
_NOT_GIVEN = r"(?i)^(nan|n/?a|null|none|-+|\?|#.*[!?]|#n/a)$"
_BINS = 16
_CELL_DEGREES = (0.003, 0.012, 0.05, 0.2, 0.8)
_MOST_CATEGORIES = 100


def guess_kind(cells: pl.Series) -> Kind:
    """Guess how a column should be read, from its `cells` that are not empty."""
    given = len(cells.filter(~cells.str.contains(_NOT_GIVEN)))
    if _numbers(cells).count() >= max(0.9 * given, 1):
        return "number"
    wordy = cells.str.count_matches(r"\S+") > 2 * cells.str.count_matches(_SEPARATORS) + 8
    if (cells.str.contains(rf"{_SEPARATORS}|^\[.*\]$") & ~wordy).sum() >= 0.2 * len(cells):
        return "tags"
    few = cells.n_unique() <= min(_MOST_CATEGORIES, len(cells) / 2)
    return "category" if few or not cells.str.contains(r"\s").any() else "text"


def bin_edges(cells: pl.Series) -> list[float]:
    """The quantiles that cut a column of numbers into equally full bins."""
    numbers = _numbers(cells).drop_nulls().to_numpy()
    return np.quantile(numbers, np.arange(1, _BINS) / _BINS).tolist() if len(numbers) else []


def terms_of(cells: pl.Series, kind: Kind | str, edges: list[float]) -> list[list[str]]:
    """Split each cell into terms, according to the column's `kind`.

    Text gives its words, a category itself, and tags their parts between bars, semicolons or
    commas. A number gives its bin among 2, 4, 8 and 16. A position gives its squares in grids from
    300 m to 90 km, each also shifted by half a square.
    """
    if kind == "position":
        terms = _grid_squares(cells)
    elif kind == "number":
        terms = _bins(cells, edges)
    elif kind == "text":
        terms = cells.str.to_lowercase().str.extract_all(r"\w\w+")
    elif kind == "tags":
        parts = cells.str.to_lowercase().str.extract_all(r"[^|;,]+")
        terms = parts.list.eval(pl.element().str.strip_chars(" \t[]'\""))
    else:
        terms = cells.str.to_lowercase().reshape((-1, 1)).arr.to_list()
    return [[term for term in cell or () if term] for cell in terms.to_list()]


def _numbers(cells: pl.Series) -> pl.Series:
    """Parse numbers that may have a currency's sign and marks between thousands."""
    text = pl.first().str.normalize("NFKC").str.replace_all(r"^\p{Sc}|[\p{Sc}%]$|\s", "")
    for mark, point in (",.", ".,"):
        grouped = text.str.contains(rf"^-?[1-9]\d?\d?([{mark}]\d{{3}})+([{point}]\d+)?$")
        # 1,100 alone could be either, so the column's other cells decide.
        is_point = (text.str.contains(mark, literal=True) & ~grouped).any()
        told = text.str.contains(rf"[{point}]|[{mark}].*[{mark}]").any() & ~is_point
        ungrouped = text.str.replace_all(mark, "", literal=True)
        text = pl.when(grouped & told).then(ungrouped).otherwise(text)
    number = as_number(text)
    return cells.to_frame().select(pl.when(number.is_finite()).then(number)).to_series()


def _bins(cells: pl.Series, edges: list[float]) -> pl.Series:
    numbers = _numbers(cells)
    # A value that fills several bins stands in the middle of them.
    low, high = (np.searchsorted(edges, numbers.to_numpy(), side) for side in ("left", "right"))
    table = pl.DataFrame({"bin": (low + high) // 2, "cell": cells, "real": numbers.is_not_null()})
    bins = [pl.format(f"{{}} of {_BINS // size}", pl.col("bin") // size) for size in (1, 2, 4, 8)]
    word = pl.concat_list(pl.col("cell").str.to_lowercase())
    return table.select(pl.when("real").then(pl.concat_list(bins)).otherwise(word)).to_series()


def _grid_squares(points: pl.Series) -> pl.Series:
    squares = []
    for size, shift in product(_CELL_DEGREES, (0, 0.5)):
        indices = ((pl.col(c) / size + shift).floor().cast(pl.Int64) for c in points.struct.fields)
        squares.append(pl.format(f"{size} {shift} {{}} {{}}", *indices))
    return points.struct.unnest().select(pl.concat_list(squares)).to_series()
