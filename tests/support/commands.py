"""Running the `toolgauge` command and a real collector in subprocesses."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from toolgauge_collector import Connection

REPOSITORY_ROOT = Path(__file__).parents[2]
TOOLGAUGE_COMMAND = [sys.executable, "-m", "toolgauge_cli"]


def require_external_data(name):
    """Return the directory of a third-party data set outside the repository, or skip the test."""
    directory = REPOSITORY_ROOT.parent / "shared" / "data" / name
    if not directory.is_dir():
        pytest.skip(f"needs the third-party data in {directory}")
    return directory


def run_toolgauge(*args, expected_exit_code=0, env=None, **run_options):
    """Run the command, assert its exit code, and return the completed process."""
    result = subprocess.run(
        [*TOOLGAUGE_COMMAND, *map(str, args)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        **run_options,
    )
    assert result.returncode == expected_exit_code, result.stdout + result.stderr
    return result


def run_toolgauge_json(*args, **options):
    """Run the command with `--format json`, and return its parsed output."""
    return json.loads(run_toolgauge(*args, "--format", "json", **options).stdout)


class CollectorProcess:
    """`toolgauge serve` on free loopback ports. A restart reuses the ports of `url` and `grpc_url`."""

    def __init__(self, db, *args, dashboard=False, env=None, **popen_options):
        self.db = Path(db)
        self.connection = Connection(db)
        self.process = None
        self.url = self.grpc_url = self.dashboard_url = None
        self._args = [*args, *(["--dashboard-port", "0"] if dashboard else ["--no-dashboard"])]
        self._popen_options = {"env": os.environ | (env or {}), **popen_options}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def start(self):
        """Start the process, and wait until it has printed its URLs."""
        http_port, grpc_port = ((url or ":0").rpartition(":")[2] for url in (self.url, self.grpc_url))
        port_args = ["--http-port", http_port, "--grpc-port", grpc_port]
        self.process = subprocess.Popen(
            [*TOOLGAUGE_COMMAND, "serve", "--db", self.db, *port_args, *self._args],
            stdout=subprocess.PIPE,
            text=True,
            **self._popen_options,
        )
        self.banner = ""
        while "Ctrl-C" not in self.banner:
            line = self.process.stdout.readline()
            assert line, f"the collector exited with code {self.process.wait()}"
            self.banner += line
        urls = dict(re.findall(r"(\S+) +(http://\S+)", self.banner))
        self.url = urls["OTLP/HTTP"]
        self.grpc_url = urls["OTLP/gRPC"]
        self.dashboard_url = urls.get("Dashboard")
        return self

    def stop(self, signal_number=signal.SIGTERM):
        """Send a signal, and return the process's exit code."""
        self.process.send_signal(signal_number)
        self.process.stdout.close()
        return self.process.wait(60)

    def post(self, body, content_type="application/x-protobuf", path="/v1/traces", headers=None):
        headers = {"Content-Type": content_type, **(headers or {})}
        with httpx.Client(trust_env=False, verify=False, timeout=120) as client:
            return client.post(self.url + path, content=body, headers=headers)

    def sql(self, query, params=None):
        return self.connection.sql(query, params)
