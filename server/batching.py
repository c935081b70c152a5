"""Gathers the calls that arrive together, so that they share one piece of work."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


class Batcher(Generic[Job, Outcome]):
    """No call waits for company: a batch is whatever came while the one before it was worked on.

    Args:
        work: Returns each job's outcome, or the error that its caller should get.
        most: The most jobs in one batch. Other requests are served between two batches.
    """

    def __init__(
        self, work: Callable[[list[Job]], Awaitable[list[Outcome | Exception]]], most: int
    ) -> None:
        self._work, self._most = work, most
        self._waiting = list[tuple[Job, asyncio.Future[Outcome]]]()
        self._worker: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Outcome]:
        future: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while batch := self._waiting[: self._most]:
            del self._waiting[: self._most]
            try:
                outcomes = await self._work([job for job, _ in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
            if self._waiting:
                await asyncio.sleep(0)
