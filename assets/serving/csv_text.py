"""Writes tables as CSV that a spreadsheet shows as text, and never runs."""

import polars as pl

# What a spreadsheet would run as a formula, unless it is a plain number.
_FORMULA, _NUMBER = r"^[=+\-@\t\r]", r"^[+-]?\d+(\.\d+)?$"


def csv_lines(frame: pl.DataFrame, *, header: bool = True, verbatim: bool = False) -> bytes:
    """Unless `verbatim`, a cell that a spreadsheet would run gets a leading apostrophe."""
    # Names may be a user's text, which Polars could take for a pattern and which may be equal once
    # escaped. So columns go by number, and the header is written as a row.
    names, lines = [pl.Series([name]) for name in frame.columns], []
    for columns in [*[names] * header, frame.get_columns()] if names else ():
        cells = (_for_csv(column.alias(str(number))) for number, column in enumerate(columns))
        rows = pl.DataFrame(cells if verbatim else map(_escaped, cells))
        lines.append(rows.write_csv(include_header=False).encode())
    return b"".join(lines)


def _for_csv(column: pl.Series) -> pl.Series:
    """As text, if it holds text or if CSV has no spelling for its type."""
    kind = column.dtype
    if kind.is_nested() or kind in (pl.Duration, pl.Binary):
        cells = [None if value is None else str(value) for value in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column.cast(pl.String) if kind in (pl.Enum, pl.Categorical) else column


def _escaped(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    text = pl.first()
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    safe = pl.when(risky).then(text.str.replace("^", "'")).otherwise(text)
    return column.to_frame().select(safe).to_series()
