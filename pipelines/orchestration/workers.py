"""Dagster's Celery executor, which by itself would wait for ever on a worker that has died."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import dagster as dg
from celery.exceptions import TaskRevokedError, WorkerLostError
from dagster_celery.core_execution_loop import core_celery_execution_loop
from dagster_celery.executor import CeleryExecutor, _submit_task
from redis import Redis

from ...assets import Workspace
from ...assets.stages import experiment_stages
from ...models import NextstopError
from ..cluster import Cluster, queue_of
from .sealing import leading

TRIES = 3

_PER_EXPERIMENT = {stage.name for stage in experiment_stages()} | {"train_experiment"}


@dg.executor(
    name="cluster", config_schema={}, requirements=dg.multiple_process_executor_requirements()
)
def cluster_executor(_: dg.InitExecutorContext) -> dg.Executor:
    """Runs each step on a Celery worker, and on another if that one dies."""
    no_retries = CeleryExecutor.for_cli().retries  # a step that fails by itself is not sent again
    return _Retrying(no_retries, **Cluster.required().celery())  # type: ignore[no-untyped-call]


class _Retrying(CeleryExecutor):
    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        run = plan_context.dagster_run
        options = run.run_config.get("resources", {}).get("options", {}).get("config", {})
        redis = Redis.from_url(self.broker)

        def submit(app: Any, context: Any, step: Any, _: str, *rest: Any) -> _Step:
            device = options.get("device", "auto")
            queue = queue_of(device, per_experiment=step.node_handle.name in _PER_EXPERIMENT)
            send = partial(_submit_task, app, context, step, queue, *rest)
            return _Step(send, redis, context.for_step(step).log.warning)

        with redis, leading(Workspace.open(options.get("home")), run, plan_context.log.warning):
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
