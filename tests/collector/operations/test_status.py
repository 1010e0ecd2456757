"""The status of a database: its counters, and the advice when it has no calls."""

from tests.support.commands import run_toolgauge, run_toolgauge_json
from tests.support.otlp_spans import build_request, build_span, build_tool_span
from toolgauge_collector import read_status


def test_status_explains_why_there_are_no_calls(collector):
    assert f"Point your agent at {collector.url}" in run_toolgauge("status", "--db", collector.db).stdout
    collector.post(build_request(build_span(1, "GET", scope="web"), build_span(2, "GET", scope="web")))
    assert "none of it is a tool call" in read_status(collector.connection).advice

    drop_count_span = build_span(3, "lost", {"toolgauge.dropped_events": 7})
    request = build_request(drop_count_span, build_tool_span(0, "invalid_span_id"))
    collector.post(request)
    collector.post(request)
    collector.stop()
    status = run_toolgauge_json("status", "--db", collector.db)
    assert (status["collector"], status["calls"]) == (None, 0)
    expected_counts = [("received", 3), ("dropped", 7), ("ignored", 2), ("rejected", 2)]
    assert [(row["fate"], row["count"]) for row in status["counters"]] == expected_counts
    assert "spans of web" in status["counters"][2]["what"]
