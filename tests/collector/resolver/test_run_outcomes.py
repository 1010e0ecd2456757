"""Joining the run segments of a paused conversation. Other outcome rules are tested with the dialects."""

from tests.support.otlp_spans import build_agent_span, build_tool_span, resolve_spans

CONVERSATION = {"gen_ai.conversation.id": "thread"}


def test_traces_of_a_conversation_are_one_run_only_after_a_pause(tmp_path):
    tables = resolve_spans(
        tmp_path,
        build_agent_span(1, CONVERSATION, trace=1),
        build_agent_span(2, CONVERSATION, trace=2, start_ms=2000),
        build_tool_span(
            3,
            "refund",
            CONVERSATION,
            trace=2,
            parent=2,
            start_ms=2001,
            error="",
            exception="langgraph.errors.GraphInterrupt",
        ),
        build_agent_span(4, CONVERSATION, trace=3, start_ms=4000),
        build_tool_span(5, "refund", CONVERSATION, trace=3, parent=4, start_ms=4001),
        build_agent_span(6, CONVERSATION, trace=4, start_ms=6000),
        build_tool_span(
            7, "refund", CONVERSATION, trace=4, parent=6, start_ms=6001, exception="GraphInterrupt"
        ),
    )
    assert [(run["run_id"][-1], run["outcome"]) for run in tables["runs"]] == [
        ("1", "success"),
        ("2", "success"),
        ("4", None),
    ]
    assert (len(tables["tool_calls"]), len(tables["tool_pauses"])) == (1, 2)
