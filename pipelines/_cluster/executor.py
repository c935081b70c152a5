"""Dagster's Celery executor, which by itself would wait for ever on a worker that has died."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dagster as dg
import psycopg2
from celery.exceptions import TaskRevokedError, WorkerLostError
from dagster._core.execution.retries import RetryMode
from dagster_celery.core_execution_loop import core_celery_execution_loop
from dagster_celery.executor import CeleryExecutor, _submit_task
from dagster_celery.make_app import make_app
from redis import Redis, RedisError

from ...assets import Workspace
from ...assets.stages import EXPERIMENT_STAGES
from ...models import NextstopError
from .._dagster.liveness import run_lock
from . import GPU_QUEUE, POSTGRES_VARIABLE, REDIS_VARIABLE, Cluster, queue_of

TRIES = 3

_ANSWER_SECONDS = 2
_PER_EXPERIMENT = {stage.name for stage in EXPERIMENT_STAGES}


@dg.executor(
    name="cluster", config_schema={}, requirements=dg.multiple_process_executor_requirements()
)
def cluster_executor(_: dg.InitExecutorContext) -> dg.Executor:
    """Runs each step on a Celery worker, and on another if that one dies."""
    return _Retrying(RetryMode.DISABLED, **Cluster.required().celery())  # type: ignore[no-untyped-call]


def require_postgres(cluster: Cluster) -> None:
    try:
        psycopg2.connect(cluster.postgres, connect_timeout=_ANSWER_SECONDS).close()
    except psycopg2.Error as error:
        raise NextstopError(
            f"The Postgres of {POSTGRES_VARIABLE} does not answer: {error}"
        ) from error


def require_services(cluster: Cluster, queue: str) -> None:
    """Refuse at once what would otherwise be waited for."""
    require_postgres(cluster)
    try:
        Redis.from_url(cluster.redis, socket_connect_timeout=_ANSWER_SECONDS).ping()
    except RedisError as error:
        untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
        hint = " To trust your own authority, add ?ssl_ca_certs=FILE to the address." * untrusted
        raise NextstopError(
            f"The Redis of {REDIS_VARIABLE} does not answer: {error}{hint}"
        ) from error
    workers = make_app(cluster.celery()).control.inspect(timeout=_ANSWER_SECONDS).active_queues()
    if queue not in {each["name"] for queues in (workers or {}).values() for each in queues}:
        command = "nextstop worker" + " --gpu" * (queue == GPU_QUEUE)
        raise NextstopError(f"No worker takes these steps. Start one with `{command}`.")


class _Retrying(CeleryExecutor):
    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        run = plan_context.dagster_run
        options = run.run_config.get("resources", {}).get("options", {}).get("config", {})
        redis = Redis.from_url(self.broker)

        def submit(app: Any, context: Any, step: Any, _: str, *rest: Any) -> _Step:
            device = options.get("device", "auto")
            queue = queue_of(device, per_experiment=step.key in _PER_EXPERIMENT)
            send = partial(_submit_task, app, context, step, queue, *rest)
            return _Step(send, redis, context.for_step(step).log.warning)

        with redis, run_lock(Workspace.open(options.get("home")), run.run_id):
            yield from core_celery_execution_loop(plan_context, execution_plan, submit)


class _Step:
    """Stands in for a task's result. A lost task is sent again, and resumes from its checkpoint."""

    def __init__(self, send: Callable[[], Any], redis: Redis, warn: Callable[[str], None]) -> None:
        self.send, self.redis, self.warn = send, redis, warn
        self.task, self.tries = send(), 1
        self.started = self.revoked = False

    def ready(self) -> bool:
        if self.revoked:
            return True
        if not self._lost():
            return bool(self.task.ready()) and not self._lost()
        if self.tries == TRIES:
            return True
        self.warn("Its worker has died. The step is sent again.")
        self.task.forget()
        self.task, self.tries, self.started = self.send(), self.tries + 1, False
        return False

    def get(self) -> Any:
        try:
            if self.revoked:
                raise TaskRevokedError
            if self._lost():
                raise NextstopError(
                    f"{TRIES} workers in turn died on this step, perhaps for memory."
                )
            return self.task.get()
        finally:
            self.task.forget()

    def revoke(self) -> None:
        """Nothing is waited for or sent again after this, as there may be no worker to answer."""
        self.task.revoke(terminate=True)
        self.revoked = True

    def _lost(self) -> bool:
        """A worker listens from before a task is marked as started until after it has ended.

        The mark is remembered, since Redis may evict it and the task then looks like a waiting one.
        """
        self.started = self.started or self.task.state == "STARTED"
        if self.started and not self.redis.pubsub_numsub(self.task.id)[0][1]:
            return not self.task.ready() or isinstance(self.task.result, WorkerLostError)
        return isinstance(self.task.result, WorkerLostError)
