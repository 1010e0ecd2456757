"""Ingest by each route, timed until a query sees every span, compared with MLflow and Phoenix."""

import gzip
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import polars as pl

from benchmarks import peers, traffic
from benchmarks.measurement import create_row, measure_seconds
from benchmarks.senders import PROTOBUF_HEADER, send_grpc, send_http
from tests.support.commands import CollectorProcess
from toolgauge_collector import read_status


class Workload(NamedTuple):
    name: str
    generate: Callable[[int], Iterator[bytes]]
    request_count: int
    peer_request_count: int  # fewer, or a peer would take an hour
    encode: Callable[[bytes], bytes] = lambda body: body
    headers: str | None = PROTOBUF_HEADER  # None for gRPC

    def prepare_requests(self, request_count: int) -> tuple[list[bytes], int]:
        bodies = list(self.generate(request_count))
        return list(map(self.encode, bodies)), traffic.count_spans(bodies[0]) * request_count

    def send_requests(
        self, target: CollectorProcess | peers.PeerServer, bodies: list[bytes], extra_headers: str = ""
    ) -> None:
        if self.headers is None:
            send_grpc(target.grpc_url, bodies)
        else:
            send_http(target.url, bodies, self.headers + extra_headers)


_ROUND_COUNT = 3
_seeds = itertools.count()


def generate_new_requests(request_count: int, span_count: int = 512, release: str = "1.0") -> Iterator[bytes]:
    return traffic.generate_requests(request_count, span_count=span_count, seed=next(_seeds), release=release)


MAIN_WORKLOAD = Workload("HTTP protobuf", generate_new_requests, 6000, 24)
WORKLOADS = [
    MAIN_WORKLOAD,
    Workload(
        "HTTP protobuf, gzip",
        generate_new_requests,
        2000,
        16,
        lambda body: gzip.compress(body, 1),
        PROTOBUF_HEADER + "Content-Encoding: gzip\r\n",
    ),
    Workload("gRPC", generate_new_requests, 2000, 8, headers=None),
    Workload(
        "HTTP JSON",
        generate_new_requests,
        500,
        16,
        traffic.convert_to_json,
        "Content-Type: application/json\r\n",
    ),
    Workload("real framework traces", traffic.generate_framework_requests, 1000, 16),
    Workload(
        "requests of 8 spans", lambda count: generate_new_requests(count, traffic.SPANS_PER_RUN), 8000, 300
    ),
]


def measure_spans_per_second(collector: CollectorProcess, workload: Workload, request_count: int) -> float:
    bodies, span_count = workload.prepare_requests(request_count)
    count_query = "SELECT coalesce(sum(observations), 0) FROM internal.packs"
    initial_count = collector.sql(count_query).item()

    def send_and_wait() -> None:
        workload.send_requests(collector, bodies)
        assert collector.sql(count_query).item() == initial_count + span_count

    return span_count / measure_seconds(send_and_wait)


def measure_bytes_per_call(collector: CollectorProcess) -> float:
    files = (collector.db, Path(f"{collector.db}.wal"))
    return (
        sum(path.stat().st_size for path in files if path.exists()) / read_status(collector.connection).calls
    )


def _measure_median(measure_round: Callable[[], float]) -> float:
    """Return the median, because a single round can deviate by 20% on a shared machine."""
    return statistics.median(measure_round() for _ in range(_ROUND_COUNT))


def _supports_workload(peer: peers.PeerServer, workload: Workload) -> bool:
    if workload.headers is None:
        return peer.grpc_url is not None
    return not (peer.name == "Phoenix" and "JSON" in workload.name)


def _measure_peer_spans_per_second(peer: peers.PeerServer, workload: Workload) -> float:
    bodies, span_count = workload.prepare_requests(workload.peer_request_count)
    expected = peer.count_spans() + span_count

    def send_and_wait() -> None:
        workload.send_requests(peer, bodies, peer.headers)
        deadline = time.monotonic() + 600
        while peer.count_spans() < expected:
            assert time.monotonic() < deadline, f"{peer.name} lost spans"
            time.sleep(0.1)

    return span_count / measure_seconds(send_and_wait)


def _measure_bare_append(calls: pl.DataFrame, db: Path) -> float:
    with duckdb.connect(db) as connection:
        connection.register("rows", calls)
        connection.execute("CREATE TABLE calls AS FROM rows LIMIT 0")

        def append_calls() -> None:
            for rows in calls.iter_slices(8192):
                connection.register("rows", rows)
                connection.execute("INSERT INTO calls FROM rows")

        return calls.height / measure_seconds(append_calls)


def _measure_peers(directory: Path) -> dict[str, tuple[str, float]]:
    """Return the fastest peer and its value for each benchmark."""
    peer_results: dict[str, tuple[str, float]] = {}
    for name in ("MLflow", "Phoenix"):
        with peers.start_server(name, directory / name) as peer:
            empty_bytes = peer.measure_bytes()
            for workload in filter(partial(_supports_workload, peer), WORKLOADS):
                measure_round = partial(_measure_peer_spans_per_second, peer, workload)
                # Phoenix is several times slower, and its rounds take minutes.
                rate = _measure_median(measure_round) if name == "MLflow" else measure_round()
                if rate > peer_results.get(workload.name, ("", 0))[1]:
                    peer_results[workload.name] = (name, rate)
                if name == "Phoenix" and workload is MAIN_WORKLOAD:
                    call_count = peer.count_spans() * (1 - 1 / traffic.SPANS_PER_RUN)
                    peer_results["disk"] = (name, (peer.measure_bytes() - empty_bytes) / call_count)
                    peer_results["start"] = (name, peer.start_seconds)
    return peer_results


def _measure_on_empty_store(db: Path, workload: Workload, request_count: int) -> float:
    db.unlink(missing_ok=True)
    with CollectorProcess(db) as collector:
        rate = measure_spans_per_second(collector, workload, request_count)
        collector.stop()
    return rate


def run_suite(quick: bool) -> list[dict]:
    rows = []
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        peer_results = {} if quick else _measure_peers(directory)
        for index, workload in enumerate(WORKLOADS):
            db, request_count = directory / f"{index}.duckdb", workload.request_count // (200 if quick else 1)
            rate = _measure_median(partial(_measure_on_empty_store, db, workload, request_count))
            rows.append(
                create_row(f"Ingest, {workload.name}", rate, "spans/s", *peer_results.get(workload.name, ()))
            )
            if workload is MAIN_WORKLOAD:
                collector = CollectorProcess(directory / "start.duckdb")
                start_seconds = measure_seconds(collector.start)
                collector.stop()
                stopped_collector = CollectorProcess(db)
                append_rate = _measure_bare_append(
                    stopped_collector.sql("FROM internal.calls LIMIT 500000"), directory / "bare.duckdb"
                )
                rows.append(
                    create_row(
                        f"Ingest, {workload.name}", rate, "spans/s", "a bare DuckDB append", append_rate
                    )
                )
                rows.append(
                    create_row(
                        "Disk",
                        measure_bytes_per_call(stopped_collector),
                        "bytes per call",
                        *peer_results.get("disk", ()),
                    )
                )
                rows.append(create_row("`serve` ready", start_seconds, "s", *peer_results.get("start", ())))
    return rows
