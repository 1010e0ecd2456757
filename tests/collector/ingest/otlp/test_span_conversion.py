"""Conversion of a span's attributes, arguments and result to the columns of a call."""

import json

import pytest

from tests.support.otlp_spans import (
    build_agent_span,
    build_request,
    build_sdk_run_span,
    build_sdk_tool_span,
    build_tool_span,
    resolve_spans,
    select_fields,
    store_requests,
    summarize_spans,
)
from toolgauge_collector.ingest.otlp.decoder import decode_requests

CALL_ID_KEY = "gen_ai.tool.call.id"
RESULT_KEY = "gen_ai.tool.call.result"


def test_sdk_span_attributes_fill_their_columns(tmp_path):
    attributes = {
        CALL_ID_KEY: "call-1",
        "toolgauge.step.id": 3,
        "toolgauge.tool.version": "2",
        "toolgauge.side_effect": "write_high",
        "error.type": "TimeoutError",
        "toolgauge.retry_count": 0,
        "toolgauge.timed_out": True,
        "toolgauge.retry_safe": False,
        "toolgauge.permission": "allow",
        "toolgauge.idempotency.key": "key",
        "toolgauge.idempotency.outcome": "new",
        "toolgauge.business_key": "A1",
        "toolgauge.input.digest": "abc",
        "toolgauge.label.tenant": "北京",
    }
    run_attributes = {"gen_ai.request.model": "m", "toolgauge.task.id": "t", "toolgauge.label.region": "eu"}
    tables = resolve_spans(
        tmp_path,
        build_sdk_tool_span(
            0xAB,
            "refund",
            "r",
            "timeout",
            attributes,
            parent=1,
            start_ms=5,
            duration_ms=12.5,
            error="password=hunter2",
        ),
        build_sdk_run_span(1, "r", "failure", run_attributes),
    )
    (call,) = tables["tool_calls"]
    assert call.pop("started_at").isoformat() == "2026-09-21T14:13:20.005000+00:00"
    assert "hunter2" not in call.pop("error_message")
    assert {name: value for name, value in call.items() if value is not None} == {
        "tool_call_id": "call-1",
        "run_id": "r",
        "step_id": "3",
        "call_index": 0,
        "model": "m",
        "service": "shop",
        "release": "1.0",
        "tool_name": "refund",
        "tool_version": "2",
        "side_effect": "write_high",
        "latency_ms": 12.5,
        "result_status": "timeout",
        "cause": "tool",
        "error_code": "TimeoutError",
        "retry_count": 0,
        "timeout_flag": True,
        "retry_safe": False,
        "permission_decision": "allow",
        "idempotency_key": "key",
        "idempotency_outcome": "new",
        "business_key": "A1",
        "input_digest": "abc",
        "trace_id": "0" * 31 + "1",
        "span_id": "0" * 14 + "ab",
        "labels": {"region": "eu", "tenant": "北京"},
    }
    assert select_fields(tables["runs"], "run_id", "task_id", "duration_ms", "outcome") == [
        ("r", "t", 1000.0, "failure")
    ]


def test_columns_without_an_attribute_are_null(tmp_path):
    (call,) = resolve_spans(tmp_path, build_tool_span(2, "search", release=None))["tool_calls"]
    assert (call["release"], call["result_status"]) == ("unversioned", "success")
    assert [call[name] for name in ("retry_count", "timeout_flag", "side_effect", "labels")] == [None] * 4


@pytest.mark.parametrize(
    ("value", "expected"), [(65_535, 65_535), (65_536, None), (-1, None), ("many", None)]
)
def test_retry_count_outside_its_range_is_null(value, expected):
    request = build_request(build_sdk_tool_span(1, "a", attributes={"toolgauge.retry_count": value}))
    assert decode_requests([request]).observations["retry_count"].item() == expected


def test_result_that_describes_an_error_has_error_status(db):
    expected = {
        '{"error": "closed"}': "error",
        '{"status": "error"}': "error",
        '[{"type": "text", "text": "{\\"isError\\": true}"}]': "error",
        "Error: no such order": "error",
        '{"error": ""}': "success",
        '{"error": null, "hits": ["error"]}': "success",
        "Error codes are listed below": "success",
    }
    spans = [build_tool_span(number, text, {RESULT_KEY: text}) for number, text in enumerate(expected, 1)]
    spans.append(build_tool_span(99, "structured", {RESULT_KEY: {"error": {"message": "closed"}}}))
    statuses = store_requests(db, [build_request(*spans)]).sql(
        "SELECT tool_name, result_status FROM tool_calls"
    )
    assert dict(statuses.iter_rows()) == expected | {"structured": "error"}


@pytest.mark.parametrize(
    ("attributes", "expected_status"),
    [
        ({RESULT_KEY: json.dumps({"error": "slow down", "status": 429})}, "rate_limited"),
        ({RESULT_KEY: json.dumps({"error": "late", "status": 504})}, "timeout"),
        ({RESULT_KEY: json.dumps({"type": "text", "text": "Error executing tool a"})}, "error"),
        ({RESULT_KEY: "An error occurred while running the tool."}, "error"),
        ({"error.type": "-32001"}, "timeout"),
    ],
)
def test_status_is_derived_from_the_result_or_error_type(tmp_path, attributes, expected_status):
    assert summarize_spans(tmp_path, build_agent_span(1), build_tool_span(2, "a", attributes, parent=1)) == (
        ["success"],
        [expected_status],
        0,
    )


def test_redacted_arguments_have_no_digest(tmp_path):
    tables = resolve_spans(
        tmp_path, build_tool_span(1, "refund", {"gen_ai.tool.call.arguments": "__REDACTED__"})
    )
    assert select_fields(tables["tool_calls"], "input_digest") == [(None,)]


def test_mcp_elicitation_exception_is_a_pause(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_tool_span(1, "pay", error="", exception="mcp.shared.exceptions.UrlElicitationRequiredError"),
    )
    assert (len(tables["tool_calls"]), len(tables["tool_pauses"])) == (0, 1)
