"""Helpers that the tests of the collector's storage, client, cluster and server share."""

import random

from tests.support.otlp_spans import build_request, build_sdk_run_span, build_sdk_tool_span, read_tables
from tests.support.random_spans import assert_reports_equal, compute_reports, store_spans
from toolgauge_analytics import connect
from toolgauge_collector import Connection, export_to_shared_directory
from toolgauge_collector.storage import closure, materialization, packs

DAY_MS = 86_400_000
CALLS_PER_BATCH = 40
COUNT_CALLS_SQL = "SELECT count(*) FROM tool_calls"
LONG_RUNNING_SQL = "SELECT sum(hash(range)) FROM range(10000000000000)"


def build_batch_request(batch_id):
    """Return an OTLP request with `CALLS_PER_BATCH` calls, whose run id is `batch_id`."""
    span_ids = range(1, CALLS_PER_BATCH + 1)
    return build_request(
        *(build_sdk_tool_span(span_id, "tool", str(batch_id), trace=batch_id) for span_id in span_ids)
    )


def count_calls_by_batch(connection):
    return dict(connection.sql("SELECT run_id::INT, count(*) FROM tool_calls GROUP BY 1").iter_rows())


def build_run_spans(trace, start_ms=0):
    """Return a run span with the run id `r{trace}`, and four tool spans under it."""
    run_id = f"r{trace}"
    tool_spans = (
        build_sdk_tool_span(span_id, "a", run_id, trace=trace, parent=1, start_ms=start_ms + span_id)
        for span_id in range(2, 6)
    )
    return [build_sdk_run_span(1, run_id, trace=trace, start_ms=start_ms), *tool_spans]


def reduce_storage_batch_sizes(monkeypatch):
    """Make a few dozen spans fill several packs, passes and closure batches."""
    monkeypatch.setattr(packs, "PACK_ROWS", 6)
    monkeypatch.setattr(packs, "SMALL_PACK_ROWS", 4)
    monkeypatch.setattr(packs, "COMPACTION_MIN_PACKS", 3)
    monkeypatch.setattr(packs, "READ_BATCH_PACKS", 2)
    monkeypatch.setattr(materialization, "PASS_ROWS", 25)
    monkeypatch.setattr(closure, "MAX_RELATED_ROWS", 10)
    monkeypatch.setattr(closure, "MIN_SEED_ROWS", 1)


def export_spans(spans, collector_name, database_directory, shared_directory):
    """Add `spans` to the database of `collector_name`, export it, and return a connection to it."""
    connection = store_spans(database_directory / f"{collector_name}.duckdb", spans)
    export_to_shared_directory(connection, shared_directory, collector_name)
    return connection


def distribute_spans(spans, seed, database_directory, shared_directory):
    """Store each span in one or two of three collectors' databases, at random, and export all three."""
    rng, spans_by_collector = random.Random(seed), {name: [] for name in "abc"}
    for span in spans:
        for name in rng.sample("abc", rng.choice([1, 1, 1, 2])):
            spans_by_collector[name].append(span)
    for name, collector_spans in spans_by_collector.items():
        export_spans(collector_spans, name, database_directory, shared_directory)


def assert_matches_database(shared_directory, reference):
    """Assert that `shared_directory` has the same tables and reports as the connection `reference`."""
    assert read_tables(Connection(shared_directory)) == read_tables(reference)
    assert_reports_equal(
        compute_reports(connect(shared_directory)), compute_reports(connect(reference.target))
    )
