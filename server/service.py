"""One dataset, as it is served: its present model, its live events, and its queue of requests."""

import asyncio
from collections import defaultdict
from collections.abc import Hashable, Sequence
from threading import Lock
from time import monotonic
from typing import NamedTuple

from ..assets.serving import Answer, Ask
from ..models import NextstopError
from .batching import Batcher
from .logs import log, log_failure
from .metrics import Metrics
from .origins import Loaded, Origin

MODEL_SECONDS = 1.0  # between two looks for a new champion, or for new stored events
LOG_SECONDS = 0.2  # between two looks for what other programs have added to the live events
RETRY_SECONDS = 30.0  # before a model that could not be loaded is tried again
SHARED_WAIT_SECONDS = 0.1  # the longest that a request waits for Postgres
BATCH = 64


class _Job(NamedTuple):
    loaded: Loaded
    ask: Ask


class Service:
    """Models score on the event loop: a thread would only wait there for Python's lock.

    Whatever waits for a disk or a database runs in a thread.

    Attributes:
        loaded: The present model. Read it once for each request.
    """

    def __init__(self, origin: Origin, metrics: Metrics) -> None:
        self.name, self._origin, self._metrics = origin.dataset, origin, metrics
        self._version = origin.version()
        self.loaded = origin.load()
        self._failed: tuple[Hashable, float] | None = None
        self._log_is_slow = False
        self._switching = Lock()
        self._ranking = Batcher(self._rank, BATCH)
        self._reading = Batcher(self._read_log, most=1 << 30)
        self._batches = metrics.batches.labels(self.name)
        self._fallbacks = metrics.fallbacks.labels(self.name)
        self._announce(None)

    async def current(self) -> Loaded:
        """The present model, with every event that any server has acknowledged so far.

        If a shared log does not answer in time, requests go on without it until it does.
        """
        if self.loaded.log.is_shared and not self._log_is_slow:
            try:
                async with asyncio.timeout(SHARED_WAIT_SECONDS):
                    await self._reading.submit(None)
            except (TimeoutError, NextstopError):
                self._log_is_slow = True
        return self.loaded

    def answer(self, loaded: Loaded, ask: Ask) -> asyncio.Future[Answer]:
        return self._ranking.submit(_Job(loaded, ask))

    async def add_events(self, events: Sequence[object]) -> int:
        """Store `events` and put them into the histories. Return how many were new."""
        new = await asyncio.to_thread(self.loaded.log.append, events)
        self._metrics.events.labels(self.name).inc(new)
        await self._reading.submit(None)
        return new

    async def follow_log(self) -> None:
        is_failing = False
        while True:
            await asyncio.sleep(LOG_SECONDS)
            try:
                await self._reading.submit(None)
                self._log_is_slow = is_failing = False
            except Exception as error:
                self._note_failure("events", error, tell=not is_failing)
                is_failing = True

    async def follow_model(self) -> None:
        while True:
            await asyncio.sleep(MODEL_SECONDS)
            await asyncio.to_thread(self.refresh)

    def refresh(self) -> None:
        """Take up what has changed. If that fails in any way, the present model goes on serving."""
        version: Hashable = None
        try:
            if (version := self._origin.version()) == self._version:
                return
            if self._failed and self._failed[0] == version and monotonic() < self._failed[1]:
                return
            loaded = self._origin.load()
            with self._switching:  # or an event that is acknowledged now could miss the new model
                loaded.follower.catch_up(loaded.log)
                before, self.loaded, self._version = self.loaded, loaded, version
        except Exception as error:
            self._note_failure("model", error, tell=not self._failed or self._failed[0] != version)
            self._failed = version, monotonic() + RETRY_SECONDS
        else:
            self._failed = None
            self._announce(before.name)

    async def _rank(self, jobs: list[_Job]) -> list[Answer | Exception]:
        by_model, answers = defaultdict[int, list[int]](list), dict[int, Answer | Exception]()
        for number, job in enumerate(jobs):
            by_model[id(job.loaded)].append(number)
        for numbers in by_model.values():
            found = _answers(jobs[numbers[0]].loaded, [jobs[number].ask for number in numbers])
            answers.update(zip(numbers, found, strict=True))
        self._batches.observe(len(jobs))
        self._fallbacks.inc(sum(isinstance(a, Answer) and a.fallback for a in answers.values()))
        return [answers[number] for number in range(len(jobs))]

    async def _read_log(self, callers: list[None]) -> list[Exception | None]:
        await asyncio.to_thread(self._catch_up)
        return list(callers)

    def _catch_up(self) -> None:
        with self._switching:
            self.loaded.follower.catch_up(self.loaded.log)

    def _announce(self, before: str | None) -> None:
        if before is not None:
            self._metrics.model.remove(self.name, before)
        self._metrics.model.labels(self.name, self.loaded.name).set(1)
        users = len(self.loaded.follower.histories)
        log.info(
            "%s: serving %s, with the events of %s users.",
            self.name,
            self.loaded.name,
            f"{users:,}",
        )
        for warning in self.loaded.warnings:
            log.warning("Warning: %s", warning)

    def _note_failure(self, of: str, error: Exception, *, tell: bool) -> None:
        self._metrics.failures.labels(self.name, of).inc()
        what = f"{self.name}: {self.loaded.name} goes on serving, but its {of} cannot be renewed"
        if tell and isinstance(error, NextstopError | OSError):  # these name files, and no user
            log.error("%s. %s", what, error)
        elif tell:
            log_failure(what, error)


def _answers(loaded: Loaded, asks: list[Ask]) -> Sequence[Answer | Exception]:
    """A request that fails must not take the others of its batch along."""
    try:
        return loaded.engine.answer(asks)
    except Exception as error:
        return [error] if len(asks) == 1 else [_answers(loaded, [ask])[0] for ask in asks]
