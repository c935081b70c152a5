"""The terminal: results on standard output, progress and warnings on standard error."""

import sys

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_UNWRAPPED = 10_000
_FANCY_ROWS = 2000


def say(message: str, style: str = "") -> None:
    Console(stderr=True, soft_wrap=True).print(Text(_printable(message), style))


def warn(messages: list[str]) -> None:
    for message in messages:
        say(f"Warning: {message}", "yellow")


def is_terminal() -> bool:
    """Whether results go to a terminal, where a table must fit its width."""
    return Console().is_terminal


def print_rows(frame: pl.DataFrame, *, csv: bool, verbatim: bool) -> None:
    if csv or verbatim:
        print_csv(frame, verbatim=verbatim)
    else:
        print_table(frame)


def print_csv(frame: pl.DataFrame, *, verbatim: bool = False) -> None:
    from ..assets.serving import csv_lines  # it is slow to load, and most messages need none of it

    sys.stdout.buffer.write(csv_lines(frame, verbatim=verbatim))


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
