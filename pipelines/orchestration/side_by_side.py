"""Doing several pieces of `Work` at once on this machine, each in a process that is kept for more.

A process ends as soon as the one that started it has, however that came about.
"""

import gc
import os
import signal
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing import get_context, parent_process
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from threading import Thread
from time import monotonic
from typing import Any, Literal

import dagster as dg
import torch

from ...assets.store import Key
from ...models import EpochLog, NextstopError, Recipe
from ..interrupts import handling, interrupts_held_in_libraries, repeat_lost_interrupts
from ..plan import Work
from ..starting import import_and_call
from .executing import execute_apart
from .partitions import add_partitions

_LEAVING_SECONDS = 5  # for a process to note Ctrl-C in its run's history

# What a process sends back. `finished` comes with why the work failed, or None.
_Message = tuple[Literal["ready", "epoch", "warning", "finished"], Any]


@dataclass
class _Process:
    process: BaseProcess
    pipe: Connection
    work: Work | None = None
    is_ready: bool = False

    def send_work(self) -> None:
        """Not before it is ready: until then it ignores Ctrl-C, and must not begin anything."""
        if self.is_ready:
            with suppress(OSError):  # it has died, as reading from it will show
                self.pipe.send(self.work)


def execute_side_by_side(
    works: Sequence[Work],
    instance: dg.DagsterInstance,
    options: dict[str, Any],
    *,
    jobs: int,
    on_start: Callable[[Work], None],
    on_epoch: Callable[[Work, Key, Recipe, EpochLog], None],
) -> Iterator[tuple[Work, str | None]]:
    """`execute` each, `jobs` at a time, and yield it with any failure as it ends.

    Each process has as many threads as torch has here.
    """
    add_partitions(instance, [w.dataset for w in works], [str(w.experiment) for w in works])
    waiting, processes = deque(works), list[_Process]()

    def pass_on(*_: object) -> None:
        """Ctrl-C reaches every process by itself, but SIGTERM is sent to this one alone."""
        for each in processes:
            each.process.terminate()
        raise KeyboardInterrupt

    with handling(signal.SIGTERM, pass_on), ExitStack() as leaving:
        leaving.callback(_end, processes)
        while waiting or any(each.work for each in processes):
            while waiting and (idle := _idle(processes, jobs, options)):
                idle.work = waiting.popleft()
                on_start(idle.work)
                idle.send_work()
            ready = wait([each.pipe for each in processes if each.work])
            for each in [each for each in processes if each.pipe in ready]:
                work = each.work
                assert work is not None
                try:
                    kind, content = each.pipe.recv()
                except (EOFError, OSError):
                    each.process.join(_LEAVING_SECONDS)
                    _end([each])
                    processes.remove(each)
                    kind, content = "finished", _why_lost(each.process.exitcode)
                if kind == "ready":
                    each.is_ready = True
                    each.send_work()
                elif kind == "epoch":
                    on_epoch(work, *content)
                elif kind == "warning":
                    warnings.warn(content, RuntimeWarning, stacklevel=2)
                else:
                    each.work = None
                    yield work, content


def _idle(processes: list[_Process], jobs: int, options: dict[str, Any]) -> _Process | None:
    """One without work, which is started if there is room for another."""
    idle = next((each for each in processes if each.work is None), None)
    if idle is None and len(processes) < jobs:
        context = get_context("spawn")
        ours, theirs = context.Pipe()
        call = __name__, _serve.__name__, theirs, torch.get_num_threads(), options
        process = context.Process(target=import_and_call, args=call)
        # It inherits this, or Ctrl-C during its imports would print a stack trace.
        with theirs, handling(signal.SIGINT, signal.SIG_IGN):
            process.start()
        processes.append(idle := _Process(process, ours))
    return idle


def _end(processes: list[_Process]) -> None:
    deadline = monotonic() + _LEAVING_SECONDS
    try:
        for each in processes:
            each.pipe.close()
        for each in processes:
            each.process.join(max(deadline - monotonic(), 0) * each.is_ready)
    finally:  # also after a second Ctrl-C
        for each in processes:
            each.process.kill()
        for each in processes:
            each.process.join()


def _why_lost(exit_code: int | None) -> str:
    if exit_code == -9:
        return "Its process was killed, perhaps for lack of memory. Run it again with --jobs 1."
    return (
        "Its process ended without finishing it, and any cause is on standard error. Run it again "
        "with --jobs 1."
    )


def _serve(pipe: Connection, threads: int, options: dict[str, Any]) -> None:
    """The life of one process: it does the work that it is sent, until its pipe is closed."""

    def tell(message: _Message) -> None:
        with suppress(OSError):  # the command is ending, and no longer listens
            pipe.send(message)

    def on_epoch(*told: Any) -> None:
        tell(("epoch", told))

    Thread(target=_end_with_parent, daemon=True).start()
    repeat_lost_interrupts()
    torch.set_num_threads(threads)
    gc.freeze()  # or every full collection would walk through all that has been imported
    warnings.showwarning = lambda message, *_, **__: tell(("warning", str(message)))
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        tell(("ready", None))
        while True:
            work = pipe.recv()
            try:
                with interrupts_held_in_libraries():
                    tell(("finished", execute_apart(work, on_epoch, options)))
            except (NextstopError, OSError) as error:
                tell(("finished", str(error)))
    os._exit(0)  # unloading torch and Dagster would take seconds


def _end_with_parent() -> None:
    parent = parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
