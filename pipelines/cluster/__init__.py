"""Several machines: Celery workers on one Redis, one Postgres and one shared workspace folder.

Importing this needs neither Dagster nor the extra `cluster`. Celery loads `worker` by its name.
"""

from .addresses import ON_WORKER, Cluster, queue_of
from .services import require_postgres, require_services
