"""The cluster that the environment names, and its queues."""

import os
import sys
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, NoReturn, Self
from urllib.parse import parse_qsl, urlencode

from ...models import NextstopError

REDIS_VARIABLE, POSTGRES_VARIABLE = "NEXTSTOP_REDIS", "NEXTSTOP_POSTGRES"
CPU_QUEUE, GPU_QUEUE = "dagster", "gpu"
# Whether this process executes a step for a run that another process leads.
ON_WORKER = ContextVar("on_worker", default=False)


@dataclass(frozen=True)
class Cluster:
    """Its addresses may hold passwords, so they stay in the environment and are never stored."""

    redis: str = field(repr=False)
    postgres: str = field(repr=False)

    @classmethod
    def configured(cls) -> Self | None:
        """The one that the environment names, if any. Postgres alone is for live events."""
        return cls.required() if os.environ.get(REDIS_VARIABLE) else None

    @classmethod
    def required(cls) -> Self:
        schemes = {REDIS_VARIABLE: ("redis://", "rediss://"), POSTGRES_VARIABLE: ("postgresql://",)}
        for name, starts in schemes.items():
            if not os.environ.get(name, "").startswith(starts):
                raise NextstopError(
                    f"A cluster needs {name}, with an address like {starts[0]}HOST."
                )
        if not all(map(find_spec, ("dagster_celery", "dagster_postgres", "redis"))):
            raise NextstopError("A cluster needs an extra: pip install 'nextstop[cluster]'.")
        return cls(_verifying(os.environ[REDIS_VARIABLE]), os.environ[POSTGRES_VARIABLE])

    def celery(self) -> dict[str, Any]:
        """The arguments of a Celery app."""
        return {"broker": self.redis, "backend": self.redis}

    def work(self, *, gpu: bool = False) -> NoReturn:
        """Become a worker, which takes one step at a time until it is stopped."""
        queues = ",".join([CPU_QUEUE, *[GPU_QUEUE] * gpu])
        command = [sys.executable, "-P", "-m", "celery", f"--app={__package__}.worker", "worker"]
        command += [f"--queues={queues}", "--concurrency=1", f"--hostname={os.getpid()}@%h"]
        os.execv(sys.executable, command)


def _verifying(redis: str) -> str:
    """The address with its rule for certificates spelt out, as all three of its clients read it.

    Given none, Celery's result backend refuses the address and its broker verifies nothing.
    """
    if not redis.startswith("rediss://"):
        return redis
    address, _, query = redis.partition("?")
    options = dict(parse_qsl(query))
    rule = options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    if rule not in ("required", "optional", "none"):
        raise NextstopError(
            f"ssl_cert_reqs in {REDIS_VARIABLE} must be required, optional or none."
        )
    return f"{address}?{urlencode(options | {'ssl_cert_reqs': rule})}"


def queue_of(device: str, *, per_experiment: bool) -> str:
    return GPU_QUEUE if per_experiment and device.startswith("cuda") else CPU_QUEUE
