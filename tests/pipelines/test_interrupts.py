"""Ctrl-C at an awkward moment."""

import signal
import sqlite3
import subprocess
import sys
import time

import dagster as dg
import polars as pl
import pytest
import sqlalchemy

from nextstop.pipelines.interrupts import (
    handling,
    interrupts_held_in_libraries,
    repeat_lost_interrupts,
)

# Polars' Rust code builds these options in Python during a process's first scan.
STOPPED_IN_THE_FIRST_SCAN = """
import signal
import polars as pl
from nextstop.pipelines.cli import main

usual = pl.ScanCastOptions.__init__

def interrupted(*arguments, **options):
    signal.raise_signal(signal.SIGINT)
    usual(*arguments, **options)

signal.signal(signal.SIGINT, signal.default_int_handler)
pl.ScanCastOptions.__init__ = interrupted
main()
"""


def finalise_with(error):
    class Doomed:
        def __del__(self):
            raise error

    Doomed()


@pytest.fixture
def printed(monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", (lost := []).append)
    repeat_lost_interrupts()
    return lost


@pytest.mark.parametrize("error", [KeyboardInterrupt, dg.DagsterExecutionInterruptedError])
def test_an_interrupt_in_a_finaliser_comes_again_without_a_stack_trace(printed, error, monkeypatch):
    monkeypatch.setattr("nextstop.pipelines.interrupts.interrupt_main", lambda: again.append(1))
    again, deadline = [], time.monotonic() + 60
    finalise_with(error)
    while not again and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (again, printed) == ([1], [])


def test_another_error_in_a_finaliser_is_printed_as_usual(printed):
    finalise_with(ValueError)
    assert [each.exc_type for each in printed] == [ValueError]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_waits_for_the_end_of_one_call_to_polars_and_no_longer(number):
    reached = []

    def called_back(value):
        signal.raise_signal(number)
        reached.append(value)
        return value

    with handling(number, signal.default_int_handler):
        with pytest.raises(KeyboardInterrupt), interrupts_held_in_libraries():
            pl.Series([1, 2]).map_elements(called_back, pl.Int64)
            reached.append("the next line")
        assert signal.getsignal(number) is signal.default_int_handler
    assert (reached, sys.getprofile()) == ([1, 2], None)


def test_an_interrupt_while_a_connection_closes_logs_no_stack_trace(caplog):
    class Interrupted(sqlite3.Connection):
        def close(self):
            signal.raise_signal(signal.SIGINT)
            super().close()

    options = {"poolclass": sqlalchemy.NullPool, "connect_args": {"factory": Interrupted}}
    connection = sqlalchemy.create_engine("sqlite://", **options).connect()
    with (
        handling(signal.SIGINT, signal.default_int_handler),
        pytest.raises(KeyboardInterrupt),
        interrupts_held_in_libraries(),
    ):
        connection.close()
    assert not caplog.records


def test_any_other_interrupt_comes_at_once():
    reached = []
    with (
        handling(signal.SIGINT, signal.default_int_handler),
        pytest.raises(KeyboardInterrupt),
        interrupts_held_in_libraries(),
    ):
        signal.raise_signal(signal.SIGINT)
        reached.append("the next line")
    assert not reached


def test_a_run_that_is_stopped_while_polars_calls_python_ends_as_stopped(town, instance):
    command = [sys.executable, "-c", STOPPED_IN_THE_FIRST_SCAN, "run", "-e", "popular"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "panic" not in ended.stderr.lower() and "Traceback" not in ended.stderr
    assert ended.returncode == 130
    assert ["nextstop/interrupted" in run.tags for run in instance.get_runs()] == [True]
