"""A client and a collector of different versions name the side to upgrade, and change nothing."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.compatibility.helpers import run_next_schema
from toolgauge_collector import Connection, ToolgaugeError, import_files


def test_collector_rejects_a_0_1_0_client(collector):
    body = json.dumps({"side_effects": {"refund": "write_high"}})
    response = collector.post(body, "application/json", "/api/declare")
    # 0.1.0 prints the message of a reply that has this header.
    assert response.status_code == 400 and "Toolgauge-Api" in response.headers
    assert "Upgrade toolgauge where you run this command" in response.json()["message"]
    assert collector.sql("FROM internal.declared_tools").is_empty()


@pytest.mark.parametrize("use_url", [False, True])
def test_newer_client_asks_for_the_collector_to_be_upgraded(collector, use_url):
    result = run_next_schema("status", "--db", collector.url if use_url else collector.db)
    assert result.returncode == 2
    assert "Upgrade toolgauge where the collector runs, and restart it" in result.stderr


def test_newer_collector_asks_for_the_running_one_to_be_stopped(collector):
    result = run_next_schema("serve", "--db", collector.db, "--http-port", 0, "--grpc-port", 0)
    assert result.returncode == 2 and "already serves" in result.stderr


@pytest.fixture
def old_collector():
    """A server that replies as a 0.1.0 collector does, which checks no version."""

    class OldCollectorHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.server.paths.append(self.path)
            self.send_response(200)
            self.send_header("Toolgauge-Api", "1")
            self.end_headers()
            self.wfile.write(b"{}")

    with HTTPServer(("127.0.0.1", 0), OldCollectorHandler) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_client_sends_no_change_to_a_0_1_0_collector(old_collector, format_1):
    connection = Connection(f"http://127.0.0.1:{old_collector.server_port}")
    for operation in (
        lambda: connection.prune_runs("1d"),
        lambda: connection.declare_side_effects({"refund": "write_high"}),
        lambda: import_files(connection, [format_1 / "imports"]),
    ):
        with pytest.raises(ToolgaugeError, match="Upgrade toolgauge where the collector runs"):
            operation()
    assert set(old_collector.paths) == {"/api/snapshots/close", "/api/imports/seen"}
