"""Pandera checks on what a stage stores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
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


@dataclass(frozen=True)
class Check:
    """A named check that one of a result's tables fits a schema."""

    name: str
    table: str
    schema: type[pa.DataFrameModel]

    @property
    def description(self) -> str:
        return (self.schema.__doc__ or "").strip()

    def fault(
        self, result: Result, read: Callable[[str], pl.DataFrame] | None = None
    ) -> str | None:
        """Say what is wrong with the table, if anything. `read` may replace `result.table`."""
        try:
            # On a lazy frame Pandera would skip the values, so the table is read whole.
            self.schema.validate((read or result.table)(self.table), lazy=True)
        except SchemaErrors as errors:
            return f"{result.path(self.table)}: {_summary(errors.failure_cases)}"
        except DamagedError as error:
            return str(error)
        except (OSError, pl.exceptions.PolarsError) as error:
            return f"{result.path(self.table)} cannot be read: {error}"
        return None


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
    read = lru_cache(maxsize=1)(result.table)  # checks of one table stand together
    return [intact, *(Outcome(check.name, check.fault(result, read)) for check in checks)]


def passed(outcomes: list[Outcome]) -> bool:
    return not any(outcome.fault for outcome in outcomes)


def _summary(cases: pl.DataFrame) -> str:
    lines = []
    for (column, check), group in cases.group_by("column", "check", maintain_order=True):
        examples = group.head(_EXAMPLES).select("failure_case", "index").iter_rows()
        shown = ", ".join(f"{v}" if row is None else f"{v} in row {row}" for v, row in examples)
        lines.append(f"{column} fails {check} {len(group):,} time(s): {shown}")
    return "; ".join(lines)
