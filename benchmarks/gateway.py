"""The cost of a governed read, compared with equivalent libraries, and of a write through each store."""

import hashlib
import itertools
import json
import shutil
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from benchmarks import sdk
from benchmarks.measurement import create_row
from benchmarks.sdk import ToolFunction, search


def create_governed_tool(
    endpoint: str, timeout: float | None = None
) -> tuple[ToolFunction, Callable[[], bool]]:
    import toolgauge

    toolgauge.setup("benchmark", "1", endpoint)
    gateway = toolgauge.Gateway(max_steps=10**9)
    gateway.tool(search, side_effect="read", scopes=["docs:read"], timeout=timeout)
    toolgauge.run(scopes=["docs:read"]).start()

    def call_tool(query: str, limit: int) -> object:
        result = gateway.call("search", {"query": query, "limit": limit})
        assert result.status == "success"
        return result.value

    return call_tool, toolgauge.flush


def create_library_stack_tool(endpoint: str) -> tuple[ToolFunction, Callable[[], bool]]:
    import pybreaker
    import pydantic
    import tenacity

    tracer, flush = sdk.create_otel_tracer(endpoint)
    retry = tenacity.retry(stop=tenacity.stop_after_attempt(3), wait=tenacity.wait_random_exponential(0.2))
    wrapped_search = pydantic.validate_call(retry(pybreaker.CircuitBreaker()(search)))

    def compute_digest(value: object) -> str:
        return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]

    def call_tool(query: str, limit: int) -> object:
        with tracer.start_as_current_span("execute_tool search", attributes=sdk.SPAN_ATTRIBUTES) as span:
            span.set_attribute("input.digest", compute_digest({"query": query, "limit": limit}))
            value = wrapped_search(query, limit)
            span.set_attribute("output.digest", compute_digest(value))
            return value

    return call_tool, flush


def create_governed_tool_with_timeout(endpoint: str) -> tuple[ToolFunction, Callable[[], bool]]:
    return create_governed_tool(endpoint, 10)


def measure_wall_microseconds(write: Callable[[str], object], quick: bool) -> float:
    """Return wall-clock microseconds per call, since a write waits for its store."""
    keys, call_count, round_seconds = map(str, itertools.count()), 100, []
    for _ in range(3 if quick else 15):
        start = time.perf_counter()
        for key in itertools.islice(keys, call_count):
            write(key)
        round_seconds.append(time.perf_counter() - start)
    return min(round_seconds) / call_count * 1e6


def measure_governed_write(store: str, quick: bool) -> float:
    import toolgauge

    gateway = toolgauge.Gateway(store)

    @gateway.tool(business_key="order_id", idempotency_key="order_id", timeout=None)
    def refund(order_id: str) -> dict[str, str]:
        return {"refunded": order_id}

    return measure_wall_microseconds(refund, quick)


def measure_bare_sqlite(path: Path, quick: bool) -> float:
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE keys (k PRIMARY KEY, v)"
        )
        return measure_wall_microseconds(
            lambda key: [db.execute("REPLACE INTO keys VALUES (?, ?)", (key, value)) for value in "ab"], quick
        )


def measure_bare_redis(url: str, quick: bool) -> float:
    import redis

    client = redis.Redis.from_url(url)
    return measure_wall_microseconds(
        lambda key: (client.set(key, "running", nx=True), client.set(key, "done", ex=60)), quick
    )


@contextmanager
def start_redis_server(directory: Path) -> Iterator[str]:
    socket = directory / "redis.sock"
    command = ["redis-server", "--port", "0", "--unixsocket", str(socket), "--dir", str(directory)]
    with subprocess.Popen([*command, "--appendonly", "yes"], stdout=subprocess.DEVNULL) as server:
        try:
            while not socket.exists() and server.poll() is None:
                time.sleep(0.01)
            yield f"unix://{socket}"
        finally:
            server.kill()


def run_suite(quick: bool) -> list[dict[str, Any]]:
    names = [
        "gateway:create_governed_tool",
        "gateway:create_governed_tool_with_timeout",
        "gateway:create_library_stack_tool",
    ]
    costs = sdk.measure_call_costs(names, quick)
    default_cost, timeout_cost, stack_cost = (costs[name] for name in names)
    peer = "pydantic + tenacity + pybreaker + SDK span"
    rows = sdk.create_comparison_rows("governed read", default_cost, peer, stack_cost)
    rows += sdk.create_peer_rows("governed read", names[0], costs)
    rows.append(
        create_row(
            "governed read with a timeout, export included",
            timeout_cost["total"],
            "µs",
            peer,
            stack_cost["total"],
        )
    )
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        governed_cost, bare_cost = (
            measure_governed_write(str(directory / "keys.db"), quick),
            measure_bare_sqlite(directory / "bare.db", quick),
        )
        rows.append(create_row("governed write, SQLite", governed_cost, "µs", "two bare commits", bare_cost))
        if shutil.which("redis-server"):
            with start_redis_server(directory) as url:
                governed_cost, bare_cost = measure_governed_write(url, quick), measure_bare_redis(url, quick)
            rows.append(create_row("governed write, Redis", governed_cost, "µs", "two bare SETs", bare_cost))
    return rows
