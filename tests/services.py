"""A Redis, a Postgres and workers of the test's own, on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic, sleep

import pytest

NEXTSTOP = [sys.executable, "-P", "-c", "from nextstop.pipelines._cli import main; main()"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}


def wait_for(condition, seconds=120):
    deadline = monotonic() + seconds
    while not (found := condition()):
        assert monotonic() < deadline, "waited in vain"
        sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def running(command, stop=signal.SIGKILL, **options):
    """A process in a group of its own, which ends with the block."""
    environment = os.environ | ONE_THREAD
    with subprocess.Popen(command, start_new_session=True, env=environment, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, stop)


def _program(name):
    if not (path := shutil.which(name)) or not find_spec("dagster_celery"):
        missing = f"needs {name} on the path, and the extra `cluster`"
        (pytest.fail if os.environ.get("NEXTSTOP_TEST_CLUSTER") else pytest.skip)(missing)
    return path


@contextmanager
def redis_and_postgres():
    """Yields the variables that name them."""
    redis, initdb, postgres, ready = map(
        _program, ("redis-server", "initdb", "postgres", "pg_isready")
    )
    ports = str(free_port()), str(free_port())
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        stack.enter_context(
            running([redis, "--bind", "127.0.0.1", "--port", ports[0], "--save", ""], **quiet)
        )
        if os.geteuid() == 0:  # Postgres will not run as root
            shutil.chown(folder, "nobody")
            quiet["user"] = "nobody"
        subprocess.run([initdb, "-N", "-U", "test", "-A", "trust", "db"], check=True, **quiet)
        where = ["-h", "127.0.0.1", "-p", ports[1]]
        command = [postgres, "-D", "db", "-F", "-k", "", *where]
        stack.enter_context(running(command, signal.SIGQUIT, **quiet))
        wait_for(lambda: subprocess.call([ready, "-U", "test", *where], **quiet) == 0)
        yield {
            "NEXTSTOP_REDIS": f"redis://127.0.0.1:{ports[0]}",
            "NEXTSTOP_POSTGRES": f"postgresql://test@127.0.0.1:{ports[1]}/postgres",
        }
