"""A connection reaches the right database, whether or not a collector has it open."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.collector.helpers import CALLS_PER_BATCH, COUNT_CALLS_SQL, build_batch_request
from tests.support.commands import CollectorProcess, run_toolgauge
from tests.support.otlp_spans import build_request, build_sdk_tool_span, store_requests
from toolgauge_collector import Connection


def test_reads_succeed_while_collectors_start_and_stop(db):
    connection, stop_reading = store_requests(db, [build_batch_request(1)]), threading.Event()

    def count_calls_twice(snapshot):
        return snapshot.sql(COUNT_CALLS_SQL).item() + snapshot.sql(COUNT_CALLS_SQL).item()

    def collect_distinct_counts():
        counts = set()
        while not stop_reading.is_set():
            counts.add(connection.run_on_snapshot(count_calls_twice))
        return counts

    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(collect_distinct_counts) for _ in range(2)]
        try:
            for signal_number in (signal.SIGTERM, signal.SIGKILL, signal.SIGTERM):
                collector = CollectorProcess(db).start()
                time.sleep(0.3)
                collector.stop(signal_number)
        finally:
            stop_reading.set()
        assert [reader.result() for reader in readers] == [{2 * CALLS_PER_BATCH}] * 2


def test_snapshot_excludes_spans_that_arrive_later(collector):
    def post_and_count_calls(snapshot):
        assert collector.post(build_batch_request(1)).status_code == 200
        return collector.sql(COUNT_CALLS_SQL).item(), snapshot.sql(COUNT_CALLS_SQL).item()

    assert collector.connection.run_on_snapshot(post_and_count_calls) == (CALLS_PER_BATCH, 0)


def test_stale_reads_see_all_spans_of_an_idle_collector(collector):
    collector.post(build_request(build_sdk_tool_span(1, "a"))).raise_for_status()
    for target in (collector.db, collector.url):
        assert Connection(target).with_stale_reads().sql(COUNT_CALLS_SQL).item() == 1


def test_stale_owner_file_does_not_lead_to_another_database(collector, tmp_path):
    collector.post(build_batch_request(1))
    collector.stop(signal.SIGKILL)
    other_collector = CollectorProcess(tmp_path / "other.duckdb")
    other_collector.url = collector.url
    with other_collector:
        assert collector.sql(COUNT_CALLS_SQL).item() == CALLS_PER_BATCH


def test_read_of_a_missing_database_fails_and_creates_no_file(db):
    assert "There is no database" in run_toolgauge("sql", "SELECT 1", "--db", db, expected_exit_code=2).stderr
    assert not db.exists()
