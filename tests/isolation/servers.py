"""Real servers for a run to leave alone. Each is the test's own, on loopback."""

import contextlib
import glob
import http.server
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from typing import NamedTuple

import pytest

from tests.isolation.support import wait_until

AWS_KEYS = {"aws_access_key_id": "testing", "aws_secret_access_key": "testing", "region_name": "us-east-1"}


class Database(NamedTuple):
    port: int
    socket: str
    client: object
    tool: str
    """Its command-line client."""

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def program(name):
    """Debian keeps PostgreSQL's programs off the PATH. CI must have every one, or it would pass without testing."""
    found = shutil.which(name) or max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"), default=None)
    if not found:
        (pytest.fail if os.environ.get("LOADAUDIT_TEST_SERVERS") else pytest.skip)(f"needs {name}")
    return found


@contextlib.contextmanager
def serving(command, is_ready, **options):
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options)
    try:
        wait_until(lambda: server.poll() is not None or is_ready())
        assert server.poll() is None, f"{command[0]} did not start"
        yield
    finally:
        server.terminate()
        server.wait()


@contextlib.contextmanager
def redis_server():
    import redis

    with tempfile.TemporaryDirectory() as folder:
        port, path = free_port(), os.path.join(folder, "redis.sock")
        command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--unixsocket", path]
        with (
            serving([*command, "--save", ""], lambda: os.path.exists(path), cwd=folder),
            redis.Redis(unix_socket_path=path) as client,
        ):
            yield Database(port, path, client, program("redis-cli"))


@contextlib.contextmanager
def postgres_server():
    import psycopg2

    with tempfile.TemporaryDirectory() as folder:
        port, options = free_port(), {"cwd": folder}
        if os.geteuid() == 0:  # It refuses to run as root.
            shutil.chown(folder, "nobody")
            os.chmod(folder, 0o755)
            options["user"] = "nobody"
        initialise = [program("initdb"), "--no-sync", "--auth=trust", "--username=lab", "--locale=C", "data"]
        subprocess.run(initialise, check=True, capture_output=True, **options)
        command = [program("postgres"), "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", folder]
        ask = [program("pg_isready"), "--quiet", "-h", folder, "-p", str(port)]
        with (
            serving(command, lambda: subprocess.run(ask, check=False).returncode == 0, **options),
            contextlib.closing(psycopg2.connect(host=folder, port=port, user="lab", dbname="postgres")) as client,
        ):
            client.autocommit = True
            yield Database(port, f"{folder}/.s.PGSQL.{port}", client, program("psql"))


@contextlib.contextmanager
def s3_server():
    """Yields a client of it."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield boto3.client("s3", endpoint_url=f"http://127.0.0.1:{server.get_host_and_port()[1]}", **AWS_KEYS)
    finally:
        server.stop()


class _Noting(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append(f"{self.command} {self.path.partition('?')[0]}")
        body = json.dumps([] if "paths-info" in self.path else {"id": "me/model"}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def web_server():
    """Answers every request, keeps its connections open, and has a list of the `requests`."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Noting) as server:
        server.requests, server.address = [], f"127.0.0.1:{server.server_port}"
        server.socket.listen(socket.SOMAXCONN)
        server.url = f"http://{server.address}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
