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
def interrupts_held_in_polars() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM take effect as soon as a call to Polars returns, and not within it.

    Polars' Rust code calls Python, and panics if that raises. Dagster sets handlers of its own
    each time that it runs an op's code, so each op that may call Polars needs this anew.
    """
    with ExitStack() as leaving:
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(usual := signal.getsignal(number)):
                leaving.enter_context(handling(number, partial(_after_polars, usual)))
        yield


def _after_polars(usual: _Handler, number: int, frame: FrameType | None) -> None:
    calls = [each for each, _ in walk_stack(frame) if _is_in_polars(each)]
    if not calls:
        usual(number, frame)
        return

    def on_event(at: FrameType, event: str, _: object) -> None:
        if at is calls[-1] and event == "return":
            sys.setprofile(None)
            usual(number, at)

    sys.setprofile(on_event)


def _is_in_polars(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == "polars"
