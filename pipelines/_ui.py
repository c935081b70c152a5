"""`ui`: Dagster's web server and daemon, and the reports beside them, on loopback."""

import os
import signal
import socket
import subprocess
import sys
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

from ..assets import Workspace
from ..assets._demo import dataset_names
from ..assets._workspace import HOME_VARIABLE
from ..models import NextstopError
from ._dagster.instance import dagster_home, open_instance
from ._dagster.metadata import DEFAULT_PORT, REPORTS_VARIABLE

HOST = "127.0.0.1"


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
    """Serve Dagster on `port` and the reports on the next, until stopped. Returns the exit code."""
    try:
        socket.create_server((HOST, port)).close()
        reports = report_server(workspace, port + 1)
    except OSError as error:
        raise NextstopError(
            f"Ports {port} and {port + 1} must be free ({error}). Use --port."
        ) from error
    dataset_names(workspace, [])
    open_instance(workspace).dispose()
    environment = {
        HOME_VARIABLE: str(workspace.root),
        REPORTS_VARIABLE: f"http://{HOST}:{port + 1}/",
        "DAGSTER_HOME": str(dagster_home(workspace)),
    }
    command = [sys.executable, "-m", "dagster", "dev", "--host", HOST, "--port", str(port)]
    command += ["--module-name", "nextstop.pipelines.definitions"]
    Thread(target=reports.serve_forever, daemon=True).start()
    with (
        reports,
        subprocess.Popen(
            command, env=os.environ | environment, cwd=workspace.root / "dagster"
        ) as dagster,
    ):
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: dagster.terminate())
        return dagster.wait()
