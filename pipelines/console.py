"""The terminal: results on standard output, progress and warnings on standard error."""

import sys

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_UNWRAPPED = 10_000
_FANCY_ROWS = 2000
# What a spreadsheet would run as a formula, unless it is a plain number.
_FORMULA, _NUMBER = r"^[=+\-@\t\r]", r"^[+-]?\d+(\.\d+)?$"


def say(message: str, style: str = "") -> None:
    Console(stderr=True, soft_wrap=True).print(Text(_printable(message), style))


def warn(messages: list[str]) -> None:
    for message in messages:
        say(f"Warning: {message}", "yellow")


def print_rows(frame: pl.DataFrame, *, csv: bool, verbatim: bool) -> None:
    if csv or verbatim:
        print_csv(frame, verbatim=verbatim)
    else:
        print_table(frame)


def print_csv(frame: pl.DataFrame, *, verbatim: bool = False) -> None:
    """In UTF-8. A cell or a header that a spreadsheet would run gets a leading apostrophe."""
    # Names may be a user's text, which Polars could take for a pattern and which may be equal once
    # escaped. So columns go by number, and the header is written as a row.
    header = [pl.Series([name]) for name in frame.columns]
    for columns in (header, frame.get_columns()) if header else ():
        cells = (_for_csv(column.alias(str(number))) for number, column in enumerate(columns))
        rows = pl.DataFrame(cells if verbatim else map(_escaped, cells))
        sys.stdout.buffer.write(rows.write_csv(include_header=False).encode())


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


def print_table(frame: pl.DataFrame, title: str | None = None) -> None:
    table = Table(
        title=title and Text(title, "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
    )
    for name, kind in frame.schema.items():
        table.add_column(
            Text(_printable(name)),
            justify="right" if kind.is_numeric() else "left",
            overflow="fold",
        )
    for row in frame.head(_FANCY_ROWS).iter_rows():
        table.add_row(*(Text(_cell(value)) for value in row))
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED
    console.print(table)
    if len(frame) > _FANCY_ROWS:
        warn(
            [f"These are the first {_FANCY_ROWS:,} of {len(frame):,} rows. --csv prints them all."]
        )


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return (
        ""
        if value is None
        else _printable(str(round(value, 6) if isinstance(value, float) else value))
    )


def _printable(text: str) -> str:
    """Control characters in a user's text must not steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
