"""No acknowledged span is lost, and a collector that can't store a request returns 503."""

import itertools
import random
import resource
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import pytest

from tests.collector.helpers import (
    CALLS_PER_BATCH,
    COUNT_CALLS_SQL,
    build_batch_request,
    count_calls_by_batch,
)
from tests.support.commands import CollectorProcess
from tests.support.waiting import wait_until
from toolgauge_collector import Connection, QueryError, ToolgaugeError


def post_batch(collector, batch_id):
    return collector.post(build_batch_request(batch_id))


def test_every_acknowledged_span_survives_twenty_kills(collector):
    new_batch_ids, acknowledged_ids, unacknowledged_ids, rng = itertools.count(1), [], [], random.Random(0)

    def send_until_killed():
        while True:
            try:
                batch_id = unacknowledged_ids.pop()
            except IndexError:
                batch_id = next(new_batch_ids)
            try:
                assert post_batch(collector, batch_id).status_code == 200
            except httpx.TransportError:
                return unacknowledged_ids.append(batch_id)
            acknowledged_ids.append(batch_id)

    def read_until_killed():
        with suppress(ToolgaugeError):
            while collector.process.poll() is None:
                Connection(collector.url).sql(COUNT_CALLS_SQL)  # Each read triggers a resolver pass.

    for _ in range(20):
        with ThreadPoolExecutor() as pool:
            target_count = len(acknowledged_ids) + rng.randint(1, 12)
            futures = [pool.submit(task) for task in [send_until_killed] * 3 + [read_until_killed]]
            try:
                wait_until(lambda target_count=target_count: len(acknowledged_ids) >= target_count)
            finally:
                collector.stop(signal.SIGKILL)
            for future in futures:
                future.result()
        collector.start()
    collector.stop(signal.SIGKILL)
    call_counts = count_calls_by_batch(collector.connection)
    assert set(call_counts.values()) == {CALLS_PER_BATCH}
    assert set(acknowledged_ids) <= set(call_counts)


@pytest.mark.skipif(sys.platform != "linux", reason="changes a running process's limits, which needs Linux")
def test_full_disk_returns_503_until_there_is_space(collector):
    def set_file_size_limit(size_bytes):
        resource.prlimit(collector.process.pid, resource.RLIMIT_FSIZE, (size_bytes, resource.RLIM_INFINITY))

    def get_health_status():
        return httpx.get(f"{collector.url}/healthz", trust_env=False).status_code

    assert post_batch(collector, 1).status_code == 200
    set_file_size_limit(1)
    response = post_batch(collector, 2)
    assert (response.status_code, response.headers["retry-after"], get_health_status()) == (503, "1", 503)
    set_file_size_limit(resource.RLIM_INFINITY)
    wait_until(lambda: get_health_status() == 200)
    assert post_batch(collector, 3).status_code == 200
    collector.stop(signal.SIGKILL)
    assert count_calls_by_batch(collector.connection) == {1: CALLS_PER_BATCH, 3: CALLS_PER_BATCH}


def test_full_queue_returns_503_until_memory_is_released(collector):
    body_bytes = 64 << 20
    request_head = (
        "POST /v1/traces HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        f"Content-Length: {body_bytes}\r\n\r\n"
    )
    address = ("127.0.0.1", httpx.URL(collector.url).port)
    with ExitStack() as stalled_connections:
        for _ in range(4):
            sender = stalled_connections.enter_context(socket.create_connection(address))
            sender.sendall(request_head.encode() + bytes(body_bytes - 1))
        wait_until(lambda: collector.post(bytes(9), path="/v1/logs").status_code == 503)
        assert post_batch(collector, 1).status_code == 503
    wait_until(lambda: post_batch(collector, 1).status_code == 200)
    assert count_calls_by_batch(collector.connection) == {1: CALLS_PER_BATCH}


def test_out_of_memory_query_loses_no_span(db):
    env = {"TOOLGAUGE_MEMORY_LIMIT": "96MiB"}
    with CollectorProcess(db, env=env) as collector, ThreadPoolExecutor() as pool:
        large_query = pool.submit(
            collector.sql, "SELECT len(list(repeat('x', 200) || range)) FROM range(20000000)"
        )
        for batch_id in range(1, 16):
            wait_until(lambda batch_id=batch_id: post_batch(collector, batch_id).status_code == 200)
        with pytest.raises(QueryError, match=r"(?i)memory"):
            large_query.result()
        assert count_calls_by_batch(collector.connection) == dict.fromkeys(range(1, 16), CALLS_PER_BATCH)
