"""Services on loopback that inject faults and keep a ledger of the writes that they applied.

A write is named `write-CASE-STEP-INVOCATION`, where INVOCATION counts the executions of the tool's
function. The ledger thus distinguishes a repeat by the gateway from a retry inside the client.
"""

import json
import os
import pwd
import re
import shutil
import socket
import subprocess
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import grpc
import psycopg
import pytest

from tests.support.ports import find_free_port

WRITE_NAME_PATTERN = re.compile(r"write-\d+-\d+-\d+")
SHORT_TIMEOUT_SECONDS = 0.05


class HttpService:
    """`scripts` maps a write's name to a list with the actions for each request. The last item repeats."""

    def __init__(self, closed_port):
        self.ledger, self.scripts, self.closed_port = [], {}, closed_port
        self.port, self._listener = find_free_port(), None
        self.url = f"http://127.0.0.1:{self.port}"

    def start_listening(self):
        if self._listener is None:
            self._listener = socket.create_server(("127.0.0.1", self.port))
            self._thread = threading.Thread(target=self._accept_connections, args=[self._listener])
            self._thread.start()

    def stop_listening(self):
        listener, self._listener = self._listener, None
        if listener is not None:
            with suppress(OSError):  # This connection wakes the thread from accept().
                socket.create_connection(("127.0.0.1", self.port)).close()
            self._thread.join()
            listener.close()

    def _accept_connections(self, listener):
        while True:
            connection, address = listener.accept()
            if self._listener is not listener:
                return connection.close()
            threading.Thread(target=self._serve_connection, args=[connection, address], daemon=True).start()

    def _serve_connection(self, connection, address):
        with connection, suppress(OSError):
            HttpHandler(connection, address, self)


class HttpHandler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        self.send_status(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if self.path == "/throttled":
            return self.send_status(429)
        service, name = self.server, WRITE_NAME_PATTERN.search(body)[0]
        script = service.scripts.get(name, ["apply 200"])
        for action in (script.pop(0) if len(script) > 1 else script[0]).split():
            if action == "apply":
                service.ledger.append(name)
            elif action == "stop_listening":
                service.stop_listening()
            elif action == "hang":
                self.rfile.read(1)  # Returns when the client disconnects.
            elif action != "disconnect":
                status, _, location = action.partition(":")
                self.send_status(int(status), location.replace("CLOSED_PORT", str(service.closed_port)))
        return None

    do_PUT = do_POST

    def send_status(self, status, location=None):
        error = {"error": {"type": "card_error" if status == 402 else "api_error", "message": "injected"}}
        body = json.dumps({"id": "1"} if status == 200 else error).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        if location:
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(body)


class GrpcService:
    """A request is a write's name followed by the actions to take."""

    def __init__(self):
        self.ledger = []
        handlers = {"Write": grpc.unary_unary_rpc_method_handler(self._handle_write)}
        self._server = grpc.server(
            ThreadPoolExecutor(4), [grpc.method_handlers_generic_handler("test.Ledger", handlers)]
        )
        self.port = self._server.add_insecure_port("127.0.0.1:0")
        self._server.start()

    def stop(self):
        self._server.stop(0).wait()

    def _handle_write(self, request, context):
        name, *actions = request.decode().split()
        for action in actions:
            if action == "apply":
                self.ledger.append(name)
            elif action == "hang":
                rpc_terminated = threading.Event()
                if context.add_callback(rpc_terminated.set):
                    rpc_terminated.wait()
            elif action == "large_response":
                return bytes(5 << 20)  # The client's default limit is 4 MiB.
            elif action == "large_metadata":
                context.set_trailing_metadata([("padding", "x" * 100_000)])
            else:
                context.abort(grpc.StatusCode[action], "injected")
        return b""


@contextmanager
def run_postgres():
    """Yield the connection parameters of a new PostgreSQL server."""
    initdb_paths = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True),
        shutil.which("initdb"),
    ]
    if (initdb := next(filter(None, initdb_paths), None)) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs PostgreSQL, which is not installed")
    # `tmp_path` is not accessible to other users, and the server may run as one.
    with tempfile.TemporaryDirectory() as data_directory:
        process_options = {"cwd": data_directory, "text": True}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            account = pwd.getpwnam("nobody")
            os.chown(data_directory, account.pw_uid, account.pw_gid)
            process_options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        subprocess.run(
            [
                initdb,
                "-D",
                data_directory,
                "-U",
                "test",
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--no-locale",
                "--no-sync",
            ],
            check=True,
            stdout=subprocess.DEVNULL,
            **process_options,
        )
        port = find_free_port()
        command = [Path(initdb).with_name("postgres"), "-D", data_directory, "-F", "-k", ""]
        command += ["-h", "127.0.0.1", "-p", str(port), "-c", "log_min_messages=log"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, **process_options) as process:
            try:
                assert any("ready to accept connections" in line for line in process.stderr)
                threading.Thread(target=process.stderr.read, daemon=True).start()
                parameters = {"host": "127.0.0.1", "port": port, "user": "test", "dbname": "postgres"}
                with psycopg.connect(**parameters) as connection:
                    connection.execute("CREATE TABLE ledger (name text NOT NULL)")
                yield parameters
            finally:
                process.terminate()
