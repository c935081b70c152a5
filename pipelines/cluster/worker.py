"""The Celery app of `nextstop worker`."""

from typing import Any

from celery.signals import task_postrun, task_prerun
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task
from redis import Redis

from .addresses import ON_WORKER, Cluster

_CLUSTER = Cluster.required()
_LISTENERS: dict[str, Any] = {}

app = make_app(_CLUSTER.celery())
# A step that waited behind another on a worker would be lost with it, unnoticed.
app.conf.update(task_track_started=True, worker_disable_prefetch=True)
# A step is watched through its state in Redis, which by default expires after a day. The run
# deletes it instead, once the step has ended.
app.conf.update(result_expires=None)
create_task(app)


def _listen(task_id: str, **_: object) -> None:
    """Redis counts a channel's listeners, so it knows at once when this process is gone."""
    ON_WORKER.set(True)
    listener = _LISTENERS[task_id] = Redis.from_url(_CLUSTER.redis).pubsub()
    listener.subscribe(task_id)
    listener.get_message(timeout=60)  # the confirmation


def _leave(task_id: str, **_: object) -> None:
    _LISTENERS.pop(task_id).close()


task_prerun.connect(_listen)
task_postrun.connect(_leave)
