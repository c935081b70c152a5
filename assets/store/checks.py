"""Pandera checks on what a stage stores."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaErrors

from ...models import NextstopError
from ...models.core import DamagedError
from .results import Result

INTACT = "intact"
_EXAMPLES = 3


class Schema(pa.DataFrameModel):
    """The schema of a stored table, which must have these columns and no others."""

    class Config:
        strict = True

    @classmethod
    def dtypes(cls) -> pl.Schema:
        return pl.Schema({name: kind.type for name, kind in cls.to_schema().dtypes.items()})


def rule(error: str, holds: pl.Expr) -> object:
    """A check for a schema's body: `holds` must be true in every row. `error` names the rule."""
    return pa.dataframe_check(error=error)(lambda cls, data: data.lazyframe.select(holds))


class TableRule(NamedTuple):
    """A rule that a table may break although each of its batches keeps it."""

    error: str
    holds: Callable[[pl.LazyFrame], bool]


@dataclass(frozen=True)
class Check:
    """A named check that one of a result's tables fits a schema.

    Attributes:
        batches: For a table that may not fit in memory, cuts it into the batches that the schema
            is applied to. Every row is in one of them.
        across: The rules that are then applied to the table as a whole.
    """

    name: str
    table: str
    schema: type[pa.DataFrameModel]
    batches: Callable[[pl.LazyFrame], Iterable[pl.DataFrame]] | None = None
    across: tuple[TableRule, ...] = ()

    @property
    def description(self) -> str:
        return (self.schema.__doc__ or "").strip()

    def fault(
        self, result: Result, read: Callable[[str], pl.DataFrame] | None = None
    ) -> str | None:
        """Say what is wrong with the table, if anything. `read` may replace `result.table`."""
        return _faults([self], result, read)[0]


class Outcome(NamedTuple):
    """A check's name, and what it found wrong, if anything."""

    check: str
    fault: str | None


class CheckError(NextstopError):
    """One or more checks failed."""

    def __init__(self, outcomes: list[Outcome]) -> None:
        self.outcomes = outcomes
        faults = (f"The check {name!r} failed. {fault}" for name, fault in outcomes if fault)
        super().__init__("\n".join(faults))


def run_checks(checks: tuple[Check, ...], result: Result) -> list[Outcome]:
    """Check that the result's files are still what was written, and then run `checks`."""
    damaged = ", ".join(map(str, result.damaged_files()))
    intact = Outcome(
        INTACT, f"Missing or changed since it was stored: {damaged}" if damaged else None
    )
    groups = (list(each) for _, each in groupby(checks, lambda c: (c.table, c.batches)))
    faults = [fault for group in groups for fault in _faults(group, result)]
    return [intact, *map(Outcome, (check.name for check in checks), faults)]


def passed(outcomes: list[Outcome]) -> bool:
    return not any(outcome.fault for outcome in outcomes)


def _faults(
    checks: Sequence[Check], result: Result, read: Callable[[str], pl.DataFrame] | None = None
) -> list[str | None]:
    """The fault of each of the `checks` of one table, which is read once for them all."""
    name, cut = checks[0].table, checks[0].batches
    path = result.path(name)
    try:
        if cut is None or read is not None:
            found = _problems(checks, (read or result.table)(name).lazy(), cut)
        else:
            with result.reading(name) as table:
                found = _problems(checks, table, cut)
    except DamagedError as error:
        return [str(error)] * len(checks)
    except (OSError, pl.exceptions.PolarsError) as error:
        return [f"{path} cannot be read: {error}"] * len(checks)
    return [problem and f"{path}: {problem}" for problem in found]


def _problems(
    checks: Sequence[Check],
    table: pl.LazyFrame,
    cut: Callable[[pl.LazyFrame], Iterable[pl.DataFrame]] | None,
) -> list[str | None]:
    """What each check finds in the first batch that fails it, or else in the whole table."""
    found: dict[Check, str | None] = dict.fromkeys(checks)
    start = 0
    for batch in cut(table) if cut else [table.collect()]:
        for check in (check for check in checks if not found[check]):
            try:  # on a lazy frame Pandera would skip the values
                check.schema.validate(batch, lazy=True)
            except SchemaErrors as errors:
                found[check] = _summary(errors.failure_cases, start)
        start += len(batch)
    for check in (check for check in checks if not found[check]):
        broken = (each.error for each in check.across if not each.holds(table))
        found[check] = "; ".join(f"the table fails {error}" for error in broken) or None
    return list(found.values())


def _summary(cases: pl.DataFrame, first_row: int) -> str:
    lines = []
    for (column, check), group in cases.group_by("column", "check", maintain_order=True):
        examples = group.head(_EXAMPLES).select("failure_case", "index").iter_rows()
        shown = ", ".join(
            f"{value}" if row is None else f"{value} in row {first_row + row}"
            for value, row in examples
        )
        lines.append(f"{column} fails {check} {len(group):,} time(s): {shown}")
    return "; ".join(lines)
