"""Ctrl-C that arrives while Python is finalising an object."""

import sys
from _thread import interrupt_main
from threading import Timer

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
