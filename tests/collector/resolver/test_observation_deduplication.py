"""Deduplication of spans that have the same trace id and span id."""

from tests.support.otlp_spans import (
    build_agent_span,
    build_sdk_tool_span,
    build_tool_span,
    resolve_spans,
    select_fields,
)

CALL_ID_KEY = "gen_ai.tool.call.id"


def test_sdk_span_is_preferred_to_the_application_copy(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_sdk_tool_span(
            1, "a", "r", attributes={"toolgauge.copy": True, CALL_ID_KEY: "c"}, service="web", release="9"
        ),
        build_sdk_tool_span(1, "a", "r"),
    )
    assert select_fields(tables["tool_calls"], "service", "release") == [("shop", "1.0")]


def test_spans_that_reuse_ids_are_kept_and_duplicate_span_counts_once(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_agent_span(1, release="A"),
        build_tool_span(2, "a", parent=1, release="A"),
        build_tool_span(2, "a", parent=1, start_ms=1, release="A"),
        build_agent_span(1, release="B", start_ms=5000, error="x"),
        build_tool_span(2, "b", parent=1, start_ms=5001, release="B"),
    )
    assert select_fields(tables["tool_calls"], "release", "tool_name") == [("A", "a"), ("B", "b")]
    assert select_fields(tables["runs"], "release", "outcome") == [("A", "success"), ("B", "failure")]
