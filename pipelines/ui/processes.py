"""Child processes that end with this one, however it ends."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic, sleep
from typing import IO, Any

# Its input closes when this process is gone, even by SIGKILL. It then kills the group.
_GUARD = 'trap "" HUP INT TERM; read -r group; read -r _; kill -s KILL -- "-$group"'
# The child names itself to the guard before it becomes the command. Until then it holds the
# guard's input open, so there is no moment at which the command runs unguarded.
_REPORT_AND_START = 'echo $$ >&0 && exec "$@" </dev/null'
_LEAVING_SECONDS = 10


@contextmanager
def process_group(command: list[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command`. It and all that it starts are killed after the block."""
    quiet = subprocess.DEVNULL
    guard = subprocess.Popen(
        ["/bin/sh", "-c", _GUARD], 0, stdin=subprocess.PIPE, stderr=quiet, start_new_session=True
    )
    with guard:
        guarded = ["/bin/sh", "-c", _REPORT_AND_START, "sh", *command]
        leader = subprocess.Popen(guarded, stdin=guard.stdin, start_new_session=True, **options)
        yield leader
    leader.wait()
    _await_end(leader)


def relay_until(errors: IO[bytes], stop: list[int]) -> None:
    """Copy a child's standard error to ours, until `stop_signals` has noted a request to stop.

    A child that is stopped while it starts up prints a stack trace, though nothing is wrong.
    """
    with errors:
        for line in errors:
            if not stop:
                with suppress(OSError):  # the terminal has gone, and the child must not block
                    print(line.decode(errors="replace"), end="", file=sys.stderr, flush=True)


def terminate_group(leader: subprocess.Popen[bytes]) -> None:
    """Send SIGTERM to all that it started, and give them some seconds to end."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, signal.SIGTERM)
    _await_end(leader)


def _await_end(leader: subprocess.Popen[bytes]) -> None:
    deadline = monotonic() + _LEAVING_SECONDS
    with suppress(ProcessLookupError, PermissionError):  # no process is left in the group
        while monotonic() < deadline:
            leader.poll()
            os.killpg(leader.pid, 0)
            sleep(0.1)


@contextmanager
def stop_signals() -> Iterator[list[int]]:
    """Inside the block, requests to stop are only noted in the list. `nohup` keeps its effect."""
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
