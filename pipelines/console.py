"""The terminal: results on standard output, progress and warnings on standard error."""

import sys
from time import monotonic
from typing import Self

import polars as pl
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from ..assets.adding import Added
from ..assets.checks import Outcome
from ..assets.store import Key
from ..assets.workspace import Workspace
from ..models import EpochLog, Recipe
from .plan import Work
from .running import Observer, Summary

_UNWRAPPED = 10_000
_FANCY_ROWS = 2000
# What a spreadsheet would run as a formula, unless it is a plain number.
_FORMULA, _NUMBER = r"^[=+\-@\t\r]", r"^[+-]?\d+(\.\d+)?$"


def say(message: str, style: str = "") -> None:
    Console(stderr=True, soft_wrap=True).print(Text(_printable(message), style))


def warn(messages: list[str]) -> None:
    for message in messages:
        say(f"Warning: {message}", "yellow")


def print_csv(frame: pl.DataFrame) -> None:
    """In UTF-8. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    nested = [
        name
        for name, kind in frame.schema.items()
        if kind.is_nested() or kind in (pl.Duration, pl.Binary)
    ]
    frame = frame.with_columns(
        pl.Series(name, [None if v is None else str(v) for v in frame[name].to_list()], pl.String)
        for name in nested
    )
    text = pl.col(pl.String)
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    safe = frame.with_columns(pl.when(risky).then(text.str.replace("^", "'")).otherwise(text))
    sys.stdout.buffer.write(safe.write_csv().encode() if frame.width else b"")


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


def print_summary(workspace: Workspace, summary: Summary) -> None:
    for name, report in summary.reports.items():
        warn(report.facts["warnings"])
        if stale := report.facts["stale"]:
            warn([f"Left out of the report on {name} as stale: {'; '.join(stale)}."])
        rows, measure = report.table("leaderboard"), report.facts["measure"]
        beside = {"hr": "HR@10", "mrr": "MRR@10", "warm": "warm", "cold": "cold", "mixed": "mixed"}
        board = rows.select(
            _marked("experiment"),
            "seeds",
            _figure("value").alias(measure),
            _interval("low", "high").alias("95% interval"),
            *(_figure(name).alias(title) for name, title in beside.items() if rows[name].count()),
            _figure("valid").alias(f"valid {measure}"),
        )
        print_table(board, report.facts["title"])
        if summary.study:
            tables = report.table("studies").filter(study=summary.study)
            for arms in tables.partition_by("slice"):
                _print_study(arms, f"{summary.study}, slice {arms['slice'][0]}", measure)
        print(f"\n{report.facts['verdict']}\nReport: {workspace.report_path(name)}\n")
    warn(summary.warnings)
    if not (summary.done or summary.failures):
        say("Nothing was stale.")


def _print_study(rows: pl.DataFrame, title: str, measure: str) -> None:
    table = rows.select(
        "model",
        _marked("arm"),
        "seeds",
        _figure("value").alias(measure),
        "against",
        (100 * pl.col("gain")).cast(pl.Decimal(scale=1)).alias("gain, %"),
        _interval("difference_low", "difference_high").alias("difference, 95% (Holm)"),
    )
    print()
    print_table(table, title)


def _marked(name: str) -> pl.Expr:
    return pl.col(name) + pl.when("oracle").then(pl.lit(" [oracle]")).otherwise(pl.lit(""))


def _figure(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Decimal(scale=4))


def _interval(low: str, high: str) -> pl.Expr:
    return pl.format("{} to {}", _figure(low), _figure(high))


def print_added(name: str, added: Added) -> None:
    columns = added.settings.columns.named()
    print_table(pl.DataFrame({"role": list(columns), "column": list(columns.values())}))
    if added.bad_values:
        warn([added.bad_values])
    else:
        found = "{events:,} events of {users:,} users at {items:,} items".format(**added.counts)
        print(f"\nFound {found}, and {added.counts['duplicates']:,} duplicates.")
        if added.settings.domains:
            sides = "The target domain has {target:,} of the events, and the source {source:,}."
            print(sides.format(**added.counts))
        for kind in ("items", "users"):
            if (described := added.counts.get(f"described_{kind}")) is not None:
                print(f"content.{kind} describes {described:,} of the {kind}.")
        if added.behaviours is not None:
            side = pl.when("is_target").then(pl.lit("target")).otherwise(pl.lit("auxiliary"))
            print()
            print_table(added.behaviours.select(behaviour="name", role=side, rows="events"))
            print()
        if added.unnamed:
            rarest = ", ".join(f"{name[:60]!r} ({size:,})" for name, size in added.unnamed[:10])
            joined = f"The source joins {len(added.unnamed):,} domains, of which the rarest are"
            warn([f"{joined} {rarest}. Mend any that is misspelt, or set domains.source."])
    warn(list(added.warnings))
    if added.settings.layout == "headerless":
        print("There is no header, so columns go by number. If one is wrong, --set columns.ROLE=N.")
    if added.settings.places:
        print(f"Positions and categories come from {added.settings.places}.")
    if offset := added.settings.columns.utc_offset:
        print(f"Local time follows the column {offset!r}.")
    elif added.settings.columns.time:
        own = ", or each time's own offset" * (added.settings.time.zone == "UTC")
        print(f"Local time is {added.settings.time.zone}{own}; time.zone sets it.")
    if not added.settings.is_ordered:
        print(f"The events have no time or order, and the split is {added.settings.split.method}.")
    print(f"Wrote {added.path}. Next: nextstop run {name}")


def print_checks(outcomes: dict[Key, list[Outcome]]) -> None:
    for key, checks in outcomes.items():
        faults = sum(outcome.fault is not None for outcome in checks)
        state = "FAILED" if faults else "ok"
        print(f"{state:6}  {key} ({len(checks) - faults} of {len(checks)} checks)")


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


class ProgressBars(Observer):
    """A bar for each run in hand, and a line for each that has ended."""

    def __init__(self) -> None:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            TimeElapsedColumn(),
        )
        console = Console(stderr=True)
        self.bars = Progress(
            *columns,
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self.running: dict[Work, tuple[TaskID, float]] = {}

    def __enter__(self) -> Self:
        self.bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.bars.stop()

    def started(self, work: Work) -> None:
        self.running[work] = self.bars.add_task(str(work), total=None), monotonic()

    def epoch(self, key: Key, recipe: Recipe, epoch: EpochLog) -> None:
        text = f"{key.dataset}: {key.experiment}, seed {key.seed}, {epoch}"
        for bar, _ in self.running.values():  # only a run in this process tells its epochs
            self.bars.update(
                bar, description=text, completed=epoch.epoch, total=recipe.training.epochs
            )
        if self.bars.disable and epoch.epoch % 10 == 0:
            say(text)

    def finished(self, work: Work, failure: str | None) -> None:
        bar, began = self.running.pop(work)
        self.bars.remove_task(bar)
        line = f"{work} {'failed' if failure else 'done'} in {monotonic() - began:.0f} s"
        self.bars.console.print(Text(line, "red" if failure else "green"), soft_wrap=True)
