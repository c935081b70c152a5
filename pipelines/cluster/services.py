"""Whether a cluster's Postgres, Redis and workers answer."""

from ...models import NextstopError
from .addresses import GPU_QUEUE, POSTGRES_VARIABLE, REDIS_VARIABLE, Cluster

_ANSWER_SECONDS = 2


def require_postgres(cluster: Cluster) -> None:
    import psycopg2

    try:
        psycopg2.connect(cluster.postgres, connect_timeout=_ANSWER_SECONDS).close()
    except psycopg2.Error as error:
        raise NextstopError(
            f"The Postgres of {POSTGRES_VARIABLE} does not answer: {error}"
        ) from error


def require_services(cluster: Cluster, queue: str) -> None:
    """Refuse at once what would otherwise be waited for."""
    from dagster_celery.make_app import make_app
    from redis import Redis, RedisError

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
