"""The cost of an observed call, on the call path and in total, compared with other instrumentation.

Each implementation runs in a process of its own and exports to a receiver in this one, so its CPU time holds
all of its own work and none of the receiver's.
"""

import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from benchmarks.measurement import create_row

ToolFunction = Callable[[str, int], object]
# Given an endpoint, a factory returns the instrumented tool and a function that waits for the export.
ToolFactory = Callable[[str], tuple[ToolFunction, Callable[[], bool]]]

# Below OpenTelemetry's queue size of 2,048, so that it drops nothing.
CALLS_PER_ROUND = 2000
SPAN_ATTRIBUTES = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
# These run in an environment of their own, and only in a full run.
PEERS = {
    "sdk:create_logfire_tool": "Logfire `instrument`",
    "sdk:create_openinference_tool": "OpenInference `tracer.tool`",
}


def search(query: str, limit: int) -> dict[str, object]:
    return {"query": query, "hits": ["returns-policy", "shipping-times"], "total": limit}


def create_observed_tool(endpoint: str) -> tuple[ToolFunction, Callable[[], bool]]:
    import toolgauge

    toolgauge.setup("benchmark", "1", endpoint)
    toolgauge.run().start()
    return toolgauge.observe(search), toolgauge.flush


def create_batch_processor(endpoint: str) -> Any:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    return BatchSpanProcessor(OTLPSpanExporter(f"{endpoint}/v1/traces"))


def create_otel_tracer(endpoint: str) -> tuple[Any, Callable[[], bool]]:
    from opentelemetry.sdk.trace import TracerProvider

    provider = TracerProvider()
    provider.add_span_processor(create_batch_processor(endpoint))
    return provider.get_tracer("benchmark"), provider.force_flush


def create_bare_span_tool(endpoint: str) -> tuple[ToolFunction, Callable[[], bool]]:
    tracer, flush = create_otel_tracer(endpoint)

    def tool(query: str, limit: int) -> object:
        with tracer.start_as_current_span("execute_tool search", attributes=SPAN_ATTRIBUTES):
            return search(query, limit)

    return tool, flush


def create_logfire_tool(endpoint: str) -> tuple[ToolFunction, Callable[[], bool]]:
    import logfire

    processor = create_batch_processor(endpoint)
    logfire.configure(
        send_to_logfire=False, console=False, metrics=False, additional_span_processors=[processor]
    )
    # The others record the result too, or its digest.
    return logfire.instrument(record_return=True)(search), processor.force_flush


def create_openinference_tool(endpoint: str) -> tuple[ToolFunction, Callable[[], bool]]:
    from openinference.instrumentation import OITracer, TraceConfig

    tracer, flush = create_otel_tracer(endpoint)
    return OITracer(tracer, TraceConfig()).tool(search), flush


def measure_tool(name: str, endpoint: str, round_count: int) -> dict[str, float]:
    """Return the fastest round's CPU microseconds per call, of the calling thread and of the process."""
    create_tool: ToolFactory = pkgutil.resolve_name(f"benchmarks.{name}")
    tool, flush = create_tool(endpoint)
    call_path, total = [], []
    for _ in range(round_count):
        process_start, thread_start = time.process_time(), time.thread_time()
        for index in range(CALLS_PER_ROUND):
            tool("how do I return an order", index)
        call_path.append(time.thread_time() - thread_start)
        if not flush():
            raise RuntimeError(f"{name} did not deliver its spans")
        total.append(time.process_time() - process_start)
    return {"call_path": min(call_path) / CALLS_PER_ROUND * 1e6, "total": min(total) / CALLS_PER_ROUND * 1e6}


class DiscardingHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        pass


def measure_call_costs(names: list[str], quick: bool) -> dict[str, dict[str, float]]:
    """Time each implementation, named as `module:function`, and in a full run the peers too."""
    from benchmarks import peers

    interpreters = dict.fromkeys(names, sys.executable) | (
        {} if quick else dict.fromkeys(PEERS, peers.install_peer("sdks"))
    )
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("OTEL_", "TOOLGAUGE_", "LOGFIRE_"))
    }
    costs: dict[str, dict[str, float]] = {}
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), DiscardingHandler) as receiver,
        tempfile.TemporaryDirectory() as spool,
    ):
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        env |= peers.NO_TELEMETRY_ENVIRONMENT | {"TOOLGAUGE_SPOOL_DIR": spool}
        endpoint, round_count = f"http://127.0.0.1:{receiver.server_port}", "3" if quick else "5"
        try:
            # Interleaved, so that a period of high load doesn't affect only one.
            for name in list(interpreters) * (1 if quick else 3):
                command = [interpreters[name], "-m", "benchmarks.sdk", name, endpoint, round_count]
                cost = json.loads(subprocess.check_output(command, env=env, cwd=Path(__file__).parent.parent))
                costs[name] = {key: min(cost[key], costs.get(name, cost)[key]) for key in cost}
        finally:
            receiver.shutdown()
    return costs


def create_peer_rows(benchmark: str, name: str, costs: dict[str, dict[str, float]]) -> list[dict[str, Any]]:
    return [
        create_row(f"{benchmark}, export included", costs[name]["total"], "µs", label, costs[peer]["total"])
        for peer, label in PEERS.items()
        if peer in costs
    ]


def create_comparison_rows(
    benchmark: str, cost: dict[str, float], peer: str, peer_cost: dict[str, float]
) -> list[dict[str, Any]]:
    descriptions = {"call_path": "on the call path", "total": "export included"}
    return [
        create_row(f"{benchmark}, {description}", cost[key], "µs", peer, peer_cost[key])
        for key, description in descriptions.items()
    ]


def run_suite(quick: bool) -> list[dict[str, Any]]:
    costs = measure_call_costs(["sdk:create_observed_tool", "sdk:create_bare_span_tool"], quick)
    rows = create_comparison_rows(
        "observed call",
        costs["sdk:create_observed_tool"],
        "bare SDK span",
        costs["sdk:create_bare_span_tool"],
    )
    return rows + create_peer_rows("observed call", "sdk:create_observed_tool", costs)


if __name__ == "__main__":
    print(json.dumps(measure_tool(sys.argv[1], sys.argv[2], int(sys.argv[3]))))
