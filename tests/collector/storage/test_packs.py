"""The resolved tables don't depend on how observations are divided into packs (Parquet blobs)."""

import random
from contextlib import closing

import pytest

from tests.collector.helpers import COUNT_CALLS_SQL, DAY_MS, build_run_spans, reduce_storage_batch_sizes
from tests.support.otlp_spans import (
    build_agent_span,
    build_grade_span,
    build_request,
    build_sdk_tool_span,
    build_tool_span,
    read_observations,
    read_tables,
    store_requests,
)
from toolgauge_collector import Connection
from toolgauge_collector.ingest.otlp.decoder import decode_requests
from toolgauge_collector.storage.local_store import LocalStore


def build_resumed_run_spans(trace):
    """Return a run that pauses in one trace and resumes in another."""
    conversation, resumed_trace = {"gen_ai.conversation.id": f"thread-{trace}"}, trace + 100
    return [
        build_agent_span(1, conversation, trace=trace),
        build_tool_span(2, "pay", conversation, trace=trace, parent=1, error="", exception="GraphInterrupt"),
        build_agent_span(1, conversation, trace=resumed_trace, start_ms=2000),
        build_tool_span(2, "pay", trace=resumed_trace, parent=1, start_ms=2001),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_tables_are_independent_of_order_batching_and_duplicates_before_and_after_prune(tmp_path, seed):
    old_spans = [span for trace in range(1, 5) for span in build_run_spans(trace, start_ms=-3 * DAY_MS)]
    recent_spans = [
        *(span for trace in range(5, 12) for span in build_run_spans(trace)),
        *(span for trace in (20, 21) for span in build_resumed_run_spans(trace)),
        *(build_grade_span(trace, f"r{trace}", "failure", start_ms=DAY_MS) for trace in range(5, 9)),
    ]
    all_spans = old_spans + recent_spans
    expected_tables = read_tables(store_requests(tmp_path / "all.duckdb", [build_request(*all_spans)]))
    expected_pruned_tables = read_tables(
        store_requests(tmp_path / "recent.duckdb", [build_request(*recent_spans)])
    )
    assert (len(expected_tables["runs"]), len(expected_pruned_tables["runs"])) == (13, 9)

    rng, connection = random.Random(seed), Connection(tmp_path / "batched.duckdb")
    unsent_spans = all_spans + rng.sample(all_spans, 25)
    rng.shuffle(unsent_spans)
    with pytest.MonkeyPatch.context() as monkeypatch:
        reduce_storage_batch_sizes(monkeypatch)
        with closing(LocalStore(connection.path)) as store:
            while unsent_spans:
                batch_size = rng.choice([1, 2, 5, 20])
                store.append(decode_requests([build_request(*unsent_spans[:batch_size])]).observations)
                del unsent_spans[:batch_size]
                if rng.random() < 0.6:
                    store.resolve_backlog()
        assert read_tables(connection) == expected_tables
        assert connection.prune_runs("2026-09-20") == {"calls": 16, "runs": 4}
    assert read_tables(connection) == expected_pruned_tables
    assert read_observations(connection).height == len(recent_spans)
    for table in ("pieces", "links"):
        assert connection.sql(f"FROM internal.{table} ANTI JOIN internal.packs USING (pack)").is_empty()


def test_small_packs_are_compacted(db):
    requests = (build_request(build_sdk_tool_span(1, "a", trace=trace)) for trace in range(1, 41))
    connection = store_requests(db, requests)
    assert connection.sql(COUNT_CALLS_SQL).item() == 40
    assert connection.sql("SELECT count(*) FROM internal.packs").item() < 20
