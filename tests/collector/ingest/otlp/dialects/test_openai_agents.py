"""Approvals, timeouts, cancellations and sub-agents, as the instrumentors of OpenAI Agents report them."""

import pytest

from tests.support.otlp_spans import build_span, summarize_spans

OPENINFERENCE_SCOPE = "openinference.instrumentation.openai_agents"
OPENLLMETRY_SCOPE = "opentelemetry.instrumentation.openai_agents"


def build_openinference_span(span_id, name, kind, attributes=None, **options):
    attributes = {"openinference.span.kind": kind} | (attributes or {})
    return build_span(span_id, name, attributes, scope=OPENINFERENCE_SCOPE, **options)


def build_openinference_run(result=None, **call_options):
    """Return the spans of a run with one turn and one call."""
    call_attributes = {"tool.name": "refund", "input.value": "{}", "output.value": result}
    return [
        build_openinference_span(1, "Agent workflow", "AGENT", duration_ms=100),
        build_openinference_span(2, "shop", "AGENT", {"agent.name": "shop"}, parent=1, duration_ms=50),
        build_openinference_span(3, "turn", "CHAIN", parent=2, start_ms=1, duration_ms=20),
        build_openinference_span(
            4, "refund", "TOOL", call_attributes, parent=3, start_ms=2, duration_ms=18, **call_options
        ),
    ]


def build_openllmetry_span(span_id, kind, attributes=None, **options):
    attributes = {"traceloop.span.kind": kind} | (attributes or {})
    return build_span(span_id, kind, attributes, scope=OPENLLMETRY_SCOPE, **options)


NEXT_TURN = build_openinference_span(5, "turn", "CHAIN", parent=2, start_ms=30)


def test_call_awaiting_approval_is_a_pause(tmp_path):
    assert summarize_spans(tmp_path, *build_openinference_run()) == ([None], [], 1)


def test_call_that_returned_none_is_a_success(tmp_path):
    assert summarize_spans(tmp_path, *build_openinference_run(), NEXT_TURN) == (["success"], ["success"], 0)


def test_call_is_not_a_pause_while_its_agent_span_is_missing(tmp_path):
    assert summarize_spans(tmp_path, *build_openinference_run()[2:]) == ([None], ["success"], 0)


def test_run_that_continues_after_a_denied_approval_has_an_outcome(tmp_path):
    next_agent = build_openinference_span(
        6, "shop", "AGENT", {"agent.name": "shop"}, parent=1, start_ms=60, duration_ms=10
    )
    assert summarize_spans(tmp_path, *build_openinference_run(), next_agent) == (["success"], [], 1)


def test_timeout_message_in_the_result_has_timeout_status(tmp_path):
    spans = build_openinference_run("Tool 'refund' timed out after 3 seconds.")
    assert summarize_spans(tmp_path, *spans, NEXT_TURN) == (["success"], ["timeout"], 0)


def test_run_that_ends_with_a_cancelled_call_fails(tmp_path):
    assert summarize_spans(tmp_path, *build_openinference_run(error="Function span cancelled: None")) == (
        ["failure"],
        ["cancelled"],
        0,
    )


def test_run_that_continues_after_a_cancelled_call_succeeds(tmp_path):
    spans = build_openinference_run(error="Function span cancelled: None")
    assert summarize_spans(tmp_path, *spans, NEXT_TURN) == (["success"], ["cancelled"], 0)


def test_failure_of_an_agent_used_as_a_tool_fails_only_its_call(tmp_path):
    sub_agent = build_openinference_span(
        6, "clerk", "AGENT", {"agent.name": "clerk"}, parent=4, start_ms=3, error="outage"
    )
    assert summarize_spans(tmp_path, *build_openinference_run(error="Error running tool"), sub_agent) == (
        ["success"],
        ["error"],
        0,
    )


@pytest.mark.parametrize(
    ("outer_error", "inner_error", "expected"), [("limit", None, "failure"), (None, "x", "success")]
)
def test_openllmetry_outcome_is_that_of_the_last_agent_to_end(tmp_path, outer_error, inner_error, expected):
    assert summarize_spans(
        tmp_path,
        build_openllmetry_span(1, "workflow", duration_ms=100),
        build_openllmetry_span(2, "agent", parent=1, start_ms=1, duration_ms=90, error=outer_error),
        build_openllmetry_span(3, "agent", parent=1, start_ms=10, error=inner_error),
    ) == ([expected], [], 0)


@pytest.mark.parametrize(
    ("model_span_count", "expected"), [(1, ([None], [], 1)), (0, (["success"], ["success"], 0))]
)
def test_openllmetry_pause_is_detected_only_with_model_spans(tmp_path, model_span_count, expected):
    call_attributes = {"gen_ai.tool.name": "refund", "gen_ai.tool.call.arguments": "{}"}
    assert expected == summarize_spans(
        tmp_path,
        build_openllmetry_span(1, "workflow", duration_ms=100),
        build_openllmetry_span(2, "agent", parent=1, start_ms=1, duration_ms=90),
        build_openllmetry_span(3, "tool", call_attributes, parent=2, start_ms=10),
        *[build_span(4, "openai.response", parent=2, start_ms=2, scope=OPENLLMETRY_SCOPE)] * model_span_count,
    )
