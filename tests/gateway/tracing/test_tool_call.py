"""The recorder of one tool call, which `observe`, the gateway and the adapters share."""

from toolgauge._tracing.tool_call import CallRecorder


def test_tool_call_emits_one_span_and_ignores_a_second_finish(spans):
    call = CallRecorder("refund", tool_call_id="c1", reason="asked with token=abc", model=None)
    call.set_fields(retry_count=0, timeout_flag=False)
    call.finish("rejected", "no", error_code="permission_denied", permission_decision="deny")
    call.finish_with_result("late")
    (span,) = spans
    assert span.error == "no"
    assert span.attributes == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "refund",
        "gen_ai.tool.call.id": "c1",
        "toolgauge.reason": "asked with token=[redacted]",
        "toolgauge.retry_count": 0,
        "toolgauge.timed_out": False,
        "toolgauge.status": "rejected",
        "error.type": "permission_denied",
        "toolgauge.permission": "deny",
    }
