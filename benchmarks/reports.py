"""Report times on simulated calls, compared with ClickHouse computing the metrics and per-run sums.

python -m benchmarks reports [--quick]
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import duckdb

from benchmarks import peers
from benchmarks.measurement import create_row, measure_seconds
from toolgauge_analytics import Data, connect
from toolgauge_analytics.engine.cache import clear_memory_cache
from toolgauge_collector import import_files

# Runs of 8 calls to 40 tools, of which 4 are writes with a business key. One write in 200 reuses a key
# from up to 12 minutes before. One tool fails more in release c.
_CALLS_QUERY = """
    SELECT 'run-' || run AS run_id, i % 8 AS step_id, 'agent' AS service, {release} AS release,
           'tool_' || tool AS tool_name, CASE WHEN tool < 4 THEN 'write_low' ELSE 'read' END AS side_effect,
           CASE WHEN tool < 4 THEN 'order-' || if(hash(i, 6) % 200 = 0, -(i // 72000), i) END AS business_key,
           timestamptz '2027-01-01 00:00:00+00' + to_milliseconds(i * 10) AS started_at,
           exp(3 + (hash(i, 1) % 1000 + hash(i, 2) % 1000) / 500) AS latency_ms,
           CASE WHEN hash(i, 3) % 100 < if(tool = 9 AND {release} = 'c', 20, 3)
               THEN 'error' ELSE 'success' END AS result_status,
           (hash(i, 4) % 20 = 0)::INTEGER AS retry_count
    FROM (SELECT i, i // 8 AS run, hash(i, 0) % 40 AS tool FROM range({start}, {stop}) AS numbers(i))
"""
_RUNS_QUERY = """
    SELECT 'run-' || run AS run_id, 'agent' AS service, {release} AS release,
           timestamptz '2027-01-01 00:00:00+00' + to_milliseconds(run * 80) AS started_at,
           CASE WHEN hash(run, 5) % 10 = 0 THEN 'failure' ELSE 'success' END AS outcome
    FROM range({start} // 8, {stop} // 8) AS numbers(run)
"""
# The table is merged and sorted for these queries, and the best of three warm rounds counts.
_CLICKHOUSE_SCRIPT = """
import json, sys, time
from chdb.session import Session

session = Session(sys.argv[1] + "/clickhouse")
session.query('''CREATE TABLE calls (
    run_id String, step_id UInt32, service LowCardinality(String), release LowCardinality(String),
    tool_name LowCardinality(String), side_effect LowCardinality(String), business_key String,
    started_at DateTime64(6, 'UTC'), latency_ms Float64, result_status LowCardinality(String),
    retry_count UInt8) ENGINE = MergeTree ORDER BY (service, release, tool_name, run_id)''')
session.query(f"INSERT INTO calls SELECT * FROM file('{sys.argv[1]}/calls-*.parquet')")
session.query("OPTIMIZE TABLE calls FINAL")
sides = "FROM calls WHERE service = 'agent' AND release IN ('a', 'b')"
queries = [
    f'''SELECT release, tool_name, count(), avg(result_status = 'success'), avg(retry_count),
        quantilesDD(0.005, 0.5, 0.95, 0.99)(latency_ms) {sides} GROUP BY ALL''',
    f'''SELECT release, tool_name, sum(n * n), sum(y * y), sum(y * n) FROM (
        SELECT release, tool_name, run_id, count() AS n, countIf(result_status != 'success') AS y
        {sides} GROUP BY release, tool_name, run_id) GROUP BY ALL''',
]

def time_query(query):
    start_time = time.perf_counter()
    session.query(query)
    return time.perf_counter() - start_time

# Each query gets the faster of two aggregation settings.
settings = [f" SETTINGS optimize_aggregation_in_order = {on}" for on in (0, 1)]
print(json.dumps(sum(min(time_query(query + setting) for setting in settings * 3) for query in queries)))
"""


def import_calls(data: Data, directory: Path, release: str, start: int, stop: int) -> None:
    paths = [directory / f"calls-{start}.parquet", directory / f"runs-{start}.parquet"]
    for query, path in zip((_CALLS_QUERY, _RUNS_QUERY), paths, strict=True):
        duckdb.sql(f"COPY ({query.format(release=repr(release), start=start, stop=stop)}) TO '{path}'")
    import_files(data.connection, paths)


def measure_clickhouse_seconds(directory: Path) -> float:
    run_command = [peers.install_peer("chdb"), "-c", _CLICKHOUSE_SCRIPT, directory]
    return json.loads(subprocess.check_output(run_command, env=os.environ | peers.NO_TELEMETRY_ENVIRONMENT))


def run_suite(quick: bool) -> list[dict]:
    call_count = 80_000 if quick else 10_000_000
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        data = connect(directory / "reports.duckdb")
        import_calls(data, directory, "a", 0, call_count // 2)
        import_calls(data, directory, "b", call_count // 2, call_count)
        peer = () if quick else ("ClickHouse", measure_clickhouse_seconds(directory))

        def measure_uncached(report: Callable[[], object]) -> float:
            clear_memory_cache()
            shutil.rmtree(f"{data.connection.target}.cache", ignore_errors=True)
            return measure_seconds(report)

        def run_command() -> None:
            arguments = ["compare", "a", "b", "--db", data.connection.target]
            subprocess.check_output([sys.executable, "-m", "toolgauge_cli", *arguments])

        timings = {
            "metrics, first time": measure_uncached(data.metrics),
            "attribution, first time": measure_uncached(lambda: data.attribution("b")),
            "compare, first time": measure_uncached(lambda: data.compare("a", "b")),
            "compare, asked again": measure_seconds(lambda: data.compare("a", "b")),
        }
        import_calls(data, directory, "b", call_count, call_count + 10_000)
        timings["compare, after 10,000 more calls"] = measure_seconds(lambda: data.compare("a", "b"))
        timings["`toolgauge compare` in a new process, asked again"] = measure_seconds(run_command)
        import_calls(data, directory, "c", call_count + 10_000, call_count + 10_000 + call_count // 50)
        timings["compare that explains a regression, first time"] = measure_uncached(
            lambda: data.compare("a", "c")
        )
    return [
        create_row(f"{benchmark} ({call_count:,} calls)", value, "s", *peer)
        for benchmark, value in timings.items()
    ]
