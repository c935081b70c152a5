"""A real server, and clients that cost as little as they can, since they share its cores."""

import asyncio
import json
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import cycle
from math import isnan
from pathlib import Path
from time import perf_counter

import numpy as np
import uvloop

NEXTSTOP = [sys.executable, "-P", "-c", "from nextstop.pipelines.cli import main; main()"]
_LENGTH = re.compile(rb"content-length: (\d+)")


@dataclass(frozen=True)
class Server:
    port: int
    pid: int

    def peak_gb(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e9

    def processor_seconds(self) -> float:
        """Those of its main thread, which answers the requests."""
        return int(Path(f"/proc/{self.pid}/schedstat").read_text().split()[0]) / 1e9


@contextmanager
def serving(export: Path, home: Path, environment: dict[str, str]) -> Iterator[Server]:
    """`nextstop serve` on loopback, with the export under the name `data`."""
    command = [*NEXTSTOP, "serve", "data", "--model", export, "--port", "0", "--home", home]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            if not (line := process.stdout.readline()):
                raise SystemExit("The server did not start.")
            yield Server(int(line.rpartition(":")[2]), process.pid)
        finally:
            process.kill()


@dataclass
class Timings:
    """Each request's seconds, and what they took in all by the clock and of a processor."""

    seconds: list[float] = field(default_factory=list)
    errors: int = 0
    elapsed: float = 0.0
    processor: float = 0.0

    def cells(self) -> list[str]:
        median, p99 = np.percentile(self.seconds, [50, 99]) * 1000
        count = len(self.seconds)
        cost = self.processor / count * 1000
        return [
            f"{median:.2f}",
            f"{p99:.2f}",
            f"{count / self.elapsed:,.0f}",
            "" if isnan(cost) else f"{cost:.2f}",
            f"{count:,}",
            str(self.errors),
        ]


class _Client(asyncio.Protocol):
    """One connection, which sends its next request as soon as it has the whole of an answer."""

    def __init__(self, requests: Iterator[bytes], until: float, timings: Timings) -> None:
        self.requests, self.until, self.timings = requests, until, timings
        self.done = asyncio.get_running_loop().create_future()

    def connection_made(self, transport: asyncio.Transport) -> None:
        self.transport = transport
        self.ask()

    def ask(self) -> None:
        self.answer, self.started = b"", perf_counter()
        self.transport.write(next(self.requests))

    def data_received(self, data: bytes) -> None:
        self.answer += data
        head, found, body = self.answer.partition(b"\r\n\r\n")
        if not found or len(body) < int(_LENGTH.search(head)[1]):
            return
        self.timings.seconds.append((now := perf_counter()) - self.started)
        self.timings.errors += not head.startswith(b"HTTP/1.1 200")
        if now < self.until:
            self.ask()
        else:
            self.started = None
            self.transport.close()

    def connection_lost(self, _: Exception | None) -> None:
        self.timings.errors += self.started is not None
        self.done.set_result(None)


def get(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def post(path: str, content: object) -> bytes:
    body = json.dumps(content)
    head = f"Host: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}".encode()


def load(
    server: Server, requests: Sequence[bytes], clients: int, seconds: float, *, warm_up: bool = True
) -> Timings:
    """Keep `clients` connections busy. A `warm_up` takes a tenth as long, and is not counted."""

    async def run(seconds: float) -> Timings:
        timings, loop = Timings(), asyncio.get_running_loop()
        used, start = server.processor_seconds(), perf_counter()
        opening = (
            loop.create_connection(
                lambda: _Client(queue, start + seconds, timings), "127.0.0.1", server.port
            )
            for _ in range(clients)
        )
        await asyncio.gather(*(client.done for _, client in await asyncio.gather(*opening)))
        timings.elapsed, timings.processor = (
            perf_counter() - start,
            server.processor_seconds() - used,
        )
        return timings

    queue = cycle(requests)
    if warm_up:
        uvloop.run(run(seconds / 10))
    return uvloop.run(run(seconds))
