"""Every kind of column as lists of terms, so that one weighting serves them all."""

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
    """From the `cells` that are filled."""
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
    """Each cell's terms.

    text: Its words. category: Itself. tags: Its parts between bars, semicolons or commas.
    number: Its bin among 2, 4, 8 and 16, or itself if it is no number.
    position: Its cells in grids from 300 m to 90 km, each also shifted by half a cell.
    """
    if kind == "position":
        terms = _map_cells(cells)
    elif kind == "number":
        terms = _bins(cells, edges)
    elif kind == "text":
        terms = cells.str.to_lowercase().str.extract_all(r"\w\w+")
    elif kind == "tags":
        parts = cells.str.to_lowercase().str.extract_all(r"[^|;,]+")
        terms = parts.list.eval(pl.element().str.strip_chars(" \t[]'\""))
    else:
        terms = cells.str.to_lowercase().reshape((-1, 1)).arr.to_list()
    return [[term for term in own or () if term] for own in terms.to_list()]


def _numbers(cells: pl.Series) -> pl.Series:
    """They may have a currency's sign, and marks between thousands."""
    text = pl.first().str.normalize("NFKC").str.replace_all(r"^\p{Sc}|[\p{Sc}%]$|\s", "")
    for mark, point in (",.", ".,"):
        grouped = text.str.contains(rf"^-?[1-9]\d?\d?([{mark}]\d{{3}})+([{point}]\d+)?$")
        # 1,100 alone could be either, so the column's other cells decide.
        is_point = (text.str.contains(mark, literal=True) & ~grouped).any()
        told = text.str.contains(rf"[{point}]|[{mark}].*[{mark}]").any() & ~is_point
        text = (
            pl.when(grouped & told)
            .then(text.str.replace_all(mark, "", literal=True))
            .otherwise(text)
        )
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


def _map_cells(points: pl.Series) -> pl.Series:
    cells = (
        pl.format(
            f"{size} {shift} {{}} {{}}",
            *(
                (pl.col(axis) / size + shift).floor().cast(pl.Int64)
                for axis in points.struct.fields
            ),
        )
        for size in _CELL_DEGREES
        for shift in (0, 0.5)
    )
    return points.struct.unnest().select(pl.concat_list(cells)).to_series()
