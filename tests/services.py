"""A Redis, a Postgres, an S3 server and workers of the test's own, on loopback."""

import json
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
from threading import Thread
from time import monotonic, sleep

import pytest

NEXTSTOP = [sys.executable, "-P", "-c", "from nextstop.pipelines.cli import main; main()"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}
# The name of a folder with all that a glob, a URL or a shell would take for syntax.
ODD = "a [1]*?x=1%41#'\"$HOME 数据"
_WEED_PARTS = ("master", "volume", "filer", "s3")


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


def _certificate(folder):
    """A self-signed one for 127.0.0.1. Returns its file and its key's."""
    files = folder / "redis.crt", folder / "redis.key"
    command = [_program("openssl"), "req", "-x509", "-nodes", "-subj", "/CN=test", "-newkey", "ec"]
    command += ["-pkeyopt", "ec_paramgen_curve:P-256", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [*command, "-out", files[0], "-keyout", files[1]], check=True, capture_output=True
    )
    return files


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def redis_server():
    """One that speaks only TLS. Yields an address that trusts its certificate."""
    port = free_port()
    with TemporaryDirectory() as folder:
        certificate, key = _certificate(Path(folder))
        command = [_program("redis-server"), "--bind", "127.0.0.1", "--port", "0", "--save", ""]
        command += ["--tls-port", str(port), "--tls-auth-clients", "no"]
        command += ["--tls-cert-file", certificate, "--tls-key-file", key]
        with running(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
            wait_for(lambda: server.poll() is not None or accepts(port))
            assert server.poll() is None, "redis-server must be built with TLS"
            yield f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}"


@contextmanager
def postgres_server():
    """Yields its address."""
    initdb, postgres, ready = map(_program, ("initdb", "postgres", "pg_isready"))
    port = str(free_port())
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        quiet = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.geteuid() == 0:  # Postgres will not run as root
            shutil.chown(folder, "nobody")
            quiet["user"] = "nobody"
        subprocess.run([initdb, "-N", "-U", "test", "-A", "trust", "db"], check=True, **quiet)
        where = ["-h", "127.0.0.1", "-p", port]
        command = [postgres, "-D", "db", "-F", "-k", "", *where]
        stack.enter_context(running(command, signal.SIGQUIT, **quiet))
        wait_for(lambda: subprocess.call([ready, "-U", "test", *where], **quiet) == 0)
        yield f"postgresql://test@127.0.0.1:{port}/postgres"


@contextmanager
def s3_server():
    """SeaweedFS. Yields the variables with which a client finds it, and looks nowhere else."""
    ports = {f"-{part}.port{kind}": None for part in _WEED_PARTS for kind in ("", ".grpc")}
    with ExitStack() as sockets:  # all are open at once, so that they differ
        for flag in ports:
            ports[flag] = sockets.enter_context(
                socket.create_server(("127.0.0.1", 0))
            ).getsockname()[1]
    keys = {"accessKey": "test", "secretKey": "the-secret-key"}
    identity = {"name": "test", "credentials": [keys], "actions": ["Admin"]}
    with TemporaryDirectory() as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [_program("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false"]
        command += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-master.peers=none"]
        command += ["-master.volumeSizeLimitMB=16", "-volume.max=100", "-volume.minFreeSpace=0"]
        command += [f"{flag}={port}" for flag, port in ports.items()]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with running(command, cwd=folder, **quiet) as server:
            wait_for(lambda: server.poll() is not None or accepts(ports["-s3.port"]))
            assert server.poll() is None, "weed has ended"
            yield {
                "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
                "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{ports['-s3.port']}",
                "AWS_ACCESS_KEY_ID": keys["accessKey"],
                "AWS_SECRET_ACCESS_KEY": keys["secretKey"],
                "AWS_DEFAULT_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "NO_PROXY": "127.0.0.1",
                "no_proxy": "127.0.0.1",
            }


class Relay:
    """Stands before a loopback `port`. After `budget` bytes of answers, it hangs up or `stalls`."""

    def __init__(self, port):
        self.budget, self.stalls, self.passed = float("inf"), False, 0
        self._target, self._open = port, [socket.create_server(("127.0.0.1", 0))]
        self.port = self._open[0].getsockname()[1]
        Thread(target=self._accept, daemon=True).start()

    def close(self):
        for each in self._open:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._open[0].accept()
                server = socket.create_connection(("127.0.0.1", self._target))
                self._open += [client, server]
                for ends in ((client, server, False), (server, client, True)):
                    Thread(target=self._pass, args=ends, daemon=True).start()

    def _pass(self, sender, receiver, are_answers):
        with suppress(OSError):
            while data := sender.recv(1024):
                self.passed += len(data) * are_answers
                if are_answers and self.passed > self.budget:
                    if self.stalls:
                        return
                    break
                receiver.sendall(data)
            receiver.shutdown(socket.SHUT_RDWR)


@contextmanager
def redis_and_postgres():
    """Yields the variables that name them."""
    with redis_server() as redis, postgres_server() as postgres:
        yield {"NEXTSTOP_REDIS": redis, "NEXTSTOP_POSTGRES": postgres}
