"""The products to compare with, each in its own virtual environment, on loopback and with telemetry off."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import urllib3

from toolgauge_collector.server.ports import probe_port

_ENVIRONMENTS_DIRECTORY = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser() / "toolgauge-peers"
_PACKAGES = {
    "mlflow": ["mlflow==3.19.0"],
    "phoenix": ["arize-phoenix==20.26.1", "opentelemetry-sdk==1.45.*"],
    "chdb": ["chdb==4.6.0"],
    "sdks": [
        "logfire==6.3.0",
        "openinference-instrumentation==0.1.87",
        "opentelemetry-exporter-otlp-proto-http",
    ],
}
NO_TELEMETRY_ENVIRONMENT = {
    "DO_NOT_TRACK": "true",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
}
# Phoenix has no setting for its gRPC address, and would listen on every interface.
_PHOENIX_SCRIPT = """
import grpc.aio._server as grpc_server
bind = grpc_server.Server.add_insecure_port
def bind_to_loopback(server, address):
    return bind(server, address.replace("[::]", "127.0.0.1"))
grpc_server.Server.add_insecure_port = bind_to_loopback
from phoenix.server.main import main
main()
"""


def install_peer(name: str) -> str:
    """Return the interpreter of a peer's environment, which is installed on first use."""
    interpreter, uv = _ENVIRONMENTS_DIRECTORY / name / "bin/python", [sys.executable, "-m", "uv", "--quiet"]
    if not interpreter.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, _ENVIRONMENTS_DIRECTORY / name], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--compile-bytecode", "--python", interpreter, *_PACKAGES[name]], check=True
    )
    return str(interpreter)


class PeerServer(NamedTuple):
    name: str
    url: str
    grpc_url: str | None
    headers: str
    database: Path
    start_seconds: float

    def count_spans(self) -> int:
        with closing(sqlite3.connect(self.database, timeout=60)) as connection:
            return connection.execute("SELECT count(*) FROM spans").fetchone()[0]

    def measure_bytes(self) -> int:
        with closing(sqlite3.connect(self.database, timeout=60)) as connection:
            return connection.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()[0]


@contextmanager
def start_server(name: str, directory: Path) -> Iterator[PeerServer]:
    """Run MLflow or Phoenix on SQLite, which is the default store of each."""
    directory.mkdir()
    port, grpc_port = (str(probe_port("127.0.0.1", 0, "")) for _ in range(2))
    database, environment = directory / f"{name.lower()}.db", os.environ | NO_TELEMETRY_ENVIRONMENT
    if name == "MLflow":
        command = [
            install_peer("mlflow"),
            "-m",
            "mlflow",
            "server",
            "--backend-store-uri",
            f"sqlite:///{database}",
        ]
        command += ["--host", "127.0.0.1", "--port", port]
        health, grpc_url, headers = "health", None, "x-mlflow-experiment-id: 0\r\n"
    else:
        command = [install_peer("phoenix"), "-c", _PHOENIX_SCRIPT, "serve"]
        environment |= {
            "PHOENIX_WORKING_DIR": str(directory),
            "PHOENIX_HOST": "127.0.0.1",
            "PHOENIX_PORT": port,
        }
        environment |= {"PHOENIX_GRPC_PORT": grpc_port}
        health, grpc_url, headers = "healthz", f"http://127.0.0.1:{grpc_port}", ""

    start_time, url = time.perf_counter(), f"http://127.0.0.1:{port}"
    with (directory / "log").open("wb") as log:
        process = subprocess.Popen(
            command, cwd=directory, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        while not _is_healthy(f"{url}/{health}"):
            if process.poll() is not None or time.perf_counter() - start_time > 300:
                raise RuntimeError(f"{name} did not start:\n{(directory / 'log').read_text()[-2000:]}")
            time.sleep(0.05)
        yield PeerServer(name, url, grpc_url, headers, database, time.perf_counter() - start_time)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _is_healthy(url: str) -> bool:
    try:
        return urllib3.request("GET", url, retries=False).status == 200
    except urllib3.exceptions.HTTPError:
        return False
