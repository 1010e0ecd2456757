"""Assignment of spans to runs."""

from tests.support.otlp_spans import (
    build_agent_span,
    build_sdk_run_span,
    build_sdk_tool_span,
    build_span,
    build_tool_span,
    resolve_spans,
    select_fields,
)


def test_run_without_its_agent_span_has_calls_and_no_outcome(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_tool_span(2, "a", parent=1),
        build_tool_span(3, "b", parent=1, start_ms=2),
        build_sdk_tool_span(5, "c", "r", trace=2, parent=4),
    )
    assert select_fields(tables["runs"], "run_id", "outcome") == [("0" * 31 + "1", None), ("r", None)]
    assert len(tables["tool_calls"]) == 3


def test_agent_without_calls_is_a_run_and_standalone_call_is_not(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_agent_span(1),
        build_sdk_tool_span(2, "alone", trace=2),
        build_span(3, "GET /health", trace=3),
    )
    assert select_fields(tables["runs"], "outcome") == [("success",)]
    assert select_fields(tables["tool_calls"], "tool_name", "run_id") == [("alone", None)]


def test_calls_of_remote_sub_agents_belong_to_the_outermost_agent(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_agent_span(1),
        build_span(2, "POST", parent=1, start_ms=1, duration_ms=50),
        build_agent_span(
            3, parent=2, start_ms=2, duration_ms=40, error="gave up", service="billing", release="7"
        ),
        build_tool_span(4, "refund", parent=3, start_ms=3, service="billing", release="7"),
    )
    assert select_fields(tables["runs"], "service", "release", "outcome") == [("shop", "1.0", "success")]
    assert select_fields(tables["tool_calls"], "service", "release") == [("shop", "1.0")]


def test_run_across_services_is_one_run_when_connecting_spans_are_missing(tmp_path):
    billing = {"service": "billing", "release": "7"}
    tables = resolve_spans(
        tmp_path,
        build_sdk_run_span(1, "r"),
        build_sdk_tool_span(3, "same_trace", "r", parent=99, start_ms=3, **billing),
        build_sdk_tool_span(4, "other_trace", "r", trace=2, start_ms=4, **billing),
        build_sdk_run_span(5, "inner", "failure", parent=98, start_ms=5, duration_ms=10, **billing),
        build_sdk_tool_span(6, "in_sub_agent", "inner", parent=5, start_ms=6, **billing),
    )
    assert select_fields(tables["runs"], "run_id", "service", "outcome") == [("r", "shop", "success")]
    assert select_fields(tables["tool_calls"], "run_id", "release") == [("r", "1.0")] * 3


def test_sibling_agents_in_one_trace_are_separate_runs(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_span(1, "batch", duration_ms=5000),
        build_agent_span(2, parent=1, start_ms=1),
        build_agent_span(3, parent=1, start_ms=2, error="boom"),
        build_tool_span(4, "a", parent=3, start_ms=3),
    )
    assert select_fields(tables["runs"], "outcome") == [("failure",), ("success",)]
    assert len({run["run_id"] for run in tables["runs"]}) == 2


def test_sdk_runs_inside_a_framework_agent_keep_their_ids_and_outcomes(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_agent_span(1, duration_ms=9000),
        build_sdk_run_span(2, "a", "failure", parent=1, start_ms=1),
        build_sdk_run_span(3, "b", parent=1, start_ms=2000),
        build_agent_span(4, parent=3, start_ms=2001, duration_ms=9),
        build_tool_span(5, "search", parent=4, start_ms=2002),
    )
    assert select_fields(tables["runs"], "run_id", "outcome") == [("a", "failure"), ("b", "success")]
    assert select_fields(tables["tool_calls"], "run_id") == [("b",)]
