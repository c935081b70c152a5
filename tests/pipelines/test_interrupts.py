"""Ctrl-C at an awkward moment."""

import sys
import time

import dagster as dg
import pytest

from nextstop.pipelines.interrupts import repeat_lost_interrupts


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
