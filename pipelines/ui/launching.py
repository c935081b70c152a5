"""`ui`: Dagster's web server and daemon, and the reports beside them, on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from time import sleep
from urllib.parse import urlsplit

from ...assets import Workspace
from ...assets.adding import dataset_names
from ...assets.store import HOME_VARIABLE
from ...models import NextstopError
from ..cluster import Cluster, require_postgres
from ..history import (
    dagster_home,
    fail_dead_runs,
    history_errors,
    open_instance,
    plain_path,
    repair_run_logs,
)
from ..orchestration import (
    CODE_LOCATION,
    DEFAULT_PORT,
    HOST,
    REPORTS_VARIABLE,
    mark_interrupted_since,
    move_links,
    url_of,
)
from .processes import process_group, relay_until, stop_signals, terminate_group

_SHUTDOWN_SECONDS = 20


class _Reports(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        # A page elsewhere could point its own name at loopback, and so read the reports.
        if urlsplit(f"//{self.headers.get('Host', '')}").hostname in (HOST, "localhost"):
            super().do_GET()
        else:
            self.send_error(HTTPStatus.FORBIDDEN)

    def log_message(self, format: str, *args: object) -> None:
        """Dagster's own log is enough."""


def report_server(workspace: Workspace, port: int) -> ThreadingHTTPServer:
    folder = workspace.root / "reports"
    folder.mkdir(exist_ok=True)
    return ThreadingHTTPServer((HOST, port), partial(_Reports, directory=str(folder)))


def serve(workspace: Workspace, port: int = DEFAULT_PORT) -> int:
    """Start Dagster's web UI and daemon on 127.0.0.1, and block until they are stopped.

    This is the command `nextstop ui`. To serve recommendations, use `nextstop.server.run_server`.

    Args:
        port: The UI's port. The reports are served on `port + 1`.

    Returns:
        0 after a signal to stop, or Dagster's exit code if it ended by itself.

    Raises:
        NextstopError: If either port is in use.
    """
    try:
        socket.create_server((HOST, port)).close()
        reports = report_server(workspace, port + 1)
    except OSError as error:
        raise NextstopError(
            f"Ports {port} and {port + 1} must be free ({error}). Use --port."
        ) from error
    with reports, history_errors(workspace):
        _prepare(workspace, port + 1)
        Thread(target=reports.serve_forever, daemon=True).start()
        try:
            return _run_dagster(workspace, port)
        finally:
            reports.shutdown()


def _prepare(workspace: Workspace, reports_port: int) -> None:
    """Clear up after whatever was killed or damaged since the last time."""
    dataset_names(workspace, [])
    if cluster := Cluster.configured():
        require_postgres(cluster)
    with open_instance(workspace) as instance:
        repair_run_logs(workspace, instance)
        fail_dead_runs(workspace, instance, patient=False)
        move_links(workspace, instance, reports_port)


def _run_dagster(workspace: Workspace, port: int) -> int:
    home = plain_path(dagster_home(workspace))
    environment = os.environ | {
        HOME_VARIABLE: str(workspace.root),
        REPORTS_VARIABLE: url_of(port + 1),
        "DAGSTER_HOME": str(home),
        "DAGSTER_DISABLE_TELEMETRY": "1",
    }
    command = [sys.executable, "-P", "-m", "dagster", "dev", "--host", HOST, "--port", str(port)]
    command += ["--module-name", CODE_LOCATION]
    # Dagster warns of the settings in its working folder unless that has the same path as its home.
    folder = home.parent if home.is_symlink() else home
    with stop_signals() as stop:
        with process_group(command, env=environment, cwd=folder, stderr=subprocess.PIPE) as dagster:
            relay = Thread(target=relay_until, args=(dagster.stderr, stop), daemon=True)
            relay.start()
            while dagster.poll() is None and not stop:
                sleep(0.1)
            stopped = datetime.now(UTC) - timedelta(seconds=1)
            dagster.terminate()
            with suppress(subprocess.TimeoutExpired):
                dagster.wait(_SHUTDOWN_SECONDS)
            # A run here resumes from its last epoch, and is killed without Dagster's stack traces.
            # One on a cluster must first call its step back from the worker.
            if Cluster.configured():
                terminate_group(dagster)
        relay.join(_SHUTDOWN_SECONDS)
        if not stop:
            return dagster.returncode
        with open_instance(workspace) as instance:
            repair_run_logs(workspace, instance)
            fail_dead_runs(workspace, instance, patient=False)
            mark_interrupted_since(stopped, instance)
    return 0
