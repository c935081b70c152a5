"""Ctrl-C that arrives at a moment when no exception can be raised."""

import signal
import sys
from _thread import interrupt_main
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from threading import Timer, current_thread, main_thread
from traceback import walk_stack
from types import FrameType

_Handler = Callable[[int, FrameType | None], object]

_AGAIN_SECONDS = 0.05
# Polars' Rust code calls Python, and panics if that raises. SQLAlchemy logs a stack trace if it is
# interrupted while it closes a connection.
_NOT_TO_INTERRUPT = ("polars", "sqlalchemy")


def repeat_lost_interrupts() -> None:
    """Python cannot raise out of a finaliser, so it would print a stack trace and carry on."""
    usual = sys.unraisablehook

    def hook(lost: "sys.UnraisableHookArgs") -> None:
        # What is left is KeyboardInterrupt, and the error that Dagster raises in its place.
        if issubclass(lost.exc_type, Exception | GeneratorExit | SystemExit):
            usual(lost)
        else:
            timer = Timer(_AGAIN_SECONDS, interrupt_main)
            timer.daemon = True
            timer.start()

    sys.unraisablehook = hook


@contextmanager
def handling(number: int, handler: _Handler | signal.Handlers) -> Iterator[None]:
    """Have `handler` take the signal `number` for the time being."""
    with ExitStack() as leaving:
        if current_thread() is main_thread():  # no other may handle signals
            leaving.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def interrupts_held_in_libraries() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM wait for the end of any call to Polars or SQLAlchemy.

    Dagster sets handlers of its own each time that it runs an op's code, so each op needs this
    anew.
    """
    with ExitStack() as leaving:
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(usual := signal.getsignal(number)):
                leaving.enter_context(handling(number, partial(_after_the_call, usual)))
        yield


def _after_the_call(usual: _Handler, number: int, frame: FrameType | None) -> None:
    calls = [each for each, _ in walk_stack(frame) if _is_in_library(each)]
    if not calls:
        usual(number, frame)
        return

    def on_event(at: FrameType, event: str, _: object) -> None:
        if at is calls[-1] and event == "return":
            sys.setprofile(None)
            usual(number, at)

    sys.setprofile(on_event)


def _is_in_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _NOT_TO_INTERRUPT
