"""Stale reads and declared side effects in the local store."""

from contextlib import closing

from tests.collector.helpers import COUNT_CALLS_SQL
from tests.support.commands import run_toolgauge
from tests.support.otlp_spans import build_request, build_sdk_tool_span, build_tool_span, store_requests
from toolgauge_collector.ingest.otlp.decoder import decode_requests
from toolgauge_collector.storage import local_store, materialization
from toolgauge_collector.storage.local_store import LocalStore


def append_calls(store, *traces):
    request = build_request(*(build_sdk_tool_span(1, "a", trace=trace) for trace in traces))
    store.append(decode_requests([request]).observations)


def count_visible_calls(store, allow_stale):
    with closing(store.begin_read(allow_stale=allow_stale)) as transaction:
        return transaction.run_query(COUNT_CALLS_SQL, None, 60)[0][0].as_py()


def test_stale_read_skips_only_a_large_backlog(db, monkeypatch):
    monkeypatch.setattr(local_store, "MAX_INLINE_BACKLOG_ROWS", 2)
    monkeypatch.setattr(materialization, "PASS_ROWS", 3)
    with closing(LocalStore(db)) as store:
        append_calls(store, 1, 2)
        assert count_visible_calls(store, allow_stale=True) == 2
        append_calls(store, 3, 4, 5)
        append_calls(store, 6, 7, 8)
        assert count_visible_calls(store, allow_stale=True) == 2
        store.resolve_backlog(max_passes=1)
        assert count_visible_calls(store, allow_stale=True) == 5
        assert count_visible_calls(store, allow_stale=False) == 8


def test_declared_side_effect_applies_to_stored_and_future_calls_without_one(db):
    store_requests(db, [build_request(build_tool_span(1, "refund"), build_tool_span(2, "search"))])
    assert "1 call stored" in run_toolgauge("tools", "declare", "refund", "--db", db).stdout
    later_request = build_request(
        build_tool_span(3, "refund", trace=2),
        build_tool_span(4, "refund", {"toolgauge.side_effect": "write_low"}, trace=3),
    )
    connection = store_requests(db, [later_request])
    side_effects = connection.sql("SELECT side_effect FROM tool_calls ORDER BY span_id")["side_effect"]
    assert side_effects.to_list() == ["write_high", None, "write_high", "write_low"]
