"""Spans that report the same call are merged, and distinct calls are not."""

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.support.otlp_spans import (
    build_sdk_tool_span,
    build_span,
    build_tool_span,
    resolve_spans,
    select_fields,
)

CALL_ID_KEY = "gen_ai.tool.call.id"


def test_sdk_span_is_primary_and_takes_the_framework_call_id(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_tool_span(2, "order_refund", {CALL_ID_KEY: "c"}, parent=1, duration_ms=10, error="wrapped"),
        build_sdk_tool_span(3, "order.refund", "r", "degraded", parent=2, start_ms=1, duration_ms=5),
        build_tool_span(4, "lookup", parent=1, start_ms=20, duration_ms=10),
        build_sdk_tool_span(
            5, "crm.find", "r", attributes={"code.function.name": "lookup"}, parent=4, start_ms=21
        ),
    )
    assert select_fields(
        tables["tool_calls"], "tool_name", "result_status", "tool_call_id", "error_message"
    ) == [("crm.find", "success", None, None), ("order.refund", "degraded", "c", None)]


def test_prefixed_tool_and_its_mcp_attempts_are_one_call(tmp_path):
    mcp_attributes = {"mcp.method.name": "tools/call"}
    tables = resolve_spans(
        tmp_path,
        build_tool_span(2, "billing_refund", parent=1, duration_ms=30),
        build_span(
            3,
            "tools/call refund",
            mcp_attributes,
            parent=2,
            start_ms=1,
            kind=Span.SPAN_KIND_CLIENT,
            scope="mcp",
            error="",
        ),
        build_span(
            4,
            "tools/call refund",
            mcp_attributes,
            parent=2,
            start_ms=10,
            kind=Span.SPAN_KIND_CLIENT,
            scope="mcp",
        ),
        build_tool_span(5, "billing_refund", parent=1, start_ms=50, duration_ms=30),
        build_span(
            6,
            "tools/call refund",
            mcp_attributes,
            parent=5,
            start_ms=51,
            kind=Span.SPAN_KIND_CLIENT,
            scope="mcp",
            error="",
        ),
    )
    assert select_fields(tables["tool_calls"], "call_index", "tool_name", "result_status") == [
        (0, "billing_refund", "success"),
        (1, "billing_refund", "error"),
    ]


def test_nested_and_recursive_calls_are_not_merged(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_tool_span(2, "walk", parent=1, duration_ms=50),
        build_sdk_tool_span(3, "walk", parent=2, start_ms=1, duration_ms=48),
        build_tool_span(4, "walk", parent=3, start_ms=2, duration_ms=20),
        build_sdk_tool_span(5, "walk", parent=4, start_ms=3, duration_ms=18),
        build_tool_span(6, "bulk_refund", parent=1, start_ms=60, duration_ms=20),
        build_sdk_tool_span(7, "refund", parent=6, start_ms=61),
    )
    assert select_fields(tables["tool_calls"], "tool_name") == [
        ("bulk_refund",),
        ("refund",),
        ("walk",),
        ("walk",),
    ]


@pytest.mark.parametrize("with_ids", [True, False])
def test_parallel_calls_from_two_instrumentors_are_merged_in_pairs(tmp_path, with_ids):
    tables = resolve_spans(
        tmp_path,
        *(
            build_tool_span(
                10 * number + emitter_number,
                "search",
                {CALL_ID_KEY: f"c{number}"} if with_ids else {},
                parent=emitter_number,
                **options,
            )
            for number in (1, 2, 3)
            for emitter_number, options in (
                (1, {"scope": "one", "start_ms": number * 0.1, "duration_ms": 20 * number}),
                (2, {"scope": "two", "start_ms": number * 0.1 + 0.4, "duration_ms": 20 * number}),
            )
        ),
    )
    assert select_fields(tables["tool_calls"], "latency_ms") == [(20.0,), (40.0,), (60.0,)]


def test_calls_that_reuse_a_call_id_are_not_merged(tmp_path):
    attributes = {CALL_ID_KEY: "call_0"}
    tables = resolve_spans(
        tmp_path,
        build_tool_span(2, "a", attributes),
        build_tool_span(3, "a", attributes),
        build_tool_span(4, "a", attributes, start_ms=50, scope="other"),
    )
    assert len(tables["tool_calls"]) == 3
