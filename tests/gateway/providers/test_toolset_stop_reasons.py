"""Every stop reason that the vendors' client libraries define, in single turns and the documented loops."""

from typing import get_args

import pytest

import toolgauge
from tests.gateway.providers.vendors import (
    AnthropicVendor,
    GeminiInteractionsVendor,
    GeminiVendor,
    OpenAIChatVendor,
    OpenAIResponsesVendor,
)

# Behaviour -> (the orders refunded of the calls for A1 and A2, whether the loop continues).
EXPECTED_OUTCOMES = {
    "complete": (["A1", "A2"], True),
    "truncated": (["A1"], True),
    "continued": ([], True),
    "stopped": ([], False),
}
STOP_REASONS = {
    AnthropicVendor: {
        "complete": "end_turn tool_use",
        "truncated": "max_tokens model_context_window_exceeded stop_sequence",
        "continued": "pause_turn compaction schema_enforcement_failed",
        "stopped": "refusal server_timeout",
    },
    OpenAIChatVendor: {
        "complete": "stop tool_calls function_call",
        "truncated": "length",
        "stopped": "content_filter",
    },
    OpenAIResponsesVendor: {
        "complete": "completed",
        "truncated": "incomplete max_output_tokens max_messages steered reasoning_deadline_exceeded",
        "stopped": "failed cancelled queued in_progress content_filter",
    },
    GeminiVendor: {
        "complete": "STOP FINISH_REASON_UNSPECIFIED",
        "truncated": "MAX_TOKENS",
        "continued": "MALFORMED_FUNCTION_CALL UNEXPECTED_TOOL_CALL MALFORMED_RESPONSE TOO_MANY_TOOL_CALLS",
        "stopped": """SAFETY RECITATION LANGUAGE OTHER BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY NO_IMAGE
            IMAGE_PROHIBITED_CONTENT IMAGE_OTHER IMAGE_RECITATION MISSING_THOUGHT_SIGNATURE ESCALATION
            PUP_LIMITED_DISABLED CONTINUATION MODEL_ARMOR""",
    },
    GeminiInteractionsVendor: {
        "complete": "requires_action completed idle",
        "truncated": "incomplete",
        "stopped": "failed cancelled budget_exceeded queued in_progress requires_continuation",
    },
}
RESPONSE_STATUSES = ("completed", "failed", "in_progress", "cancelled", "queued", "incomplete")
# Stop reasons of a reply without calls that the model must continue.
CONTINUATIONS = [
    (AnthropicVendor, "pause_turn"),
    (OpenAIResponsesVendor, "reasoning_deadline_exceeded"),
    (GeminiVendor, "MALFORMED_FUNCTION_CALL"),
]


def build_refund_reply(vendor, reason, orders=("A1", "A2")):
    reply = vendor.build_reply([(order, vendor.refund_name, {"order_id": order}) for order in orders])
    if type(vendor) is AnthropicVendor:
        reply["stop_reason"] = reason
    elif type(vendor) is OpenAIChatVendor:
        reply["choices"][0]["finish_reason"] = reason
    elif type(vendor) is GeminiVendor:
        reply["candidates"][0]["finishReason"] = reason
        if not orders:
            del reply["candidates"][0]["content"]
    elif type(vendor) is GeminiInteractionsVendor or reason in RESPONSE_STATUSES:
        reply["status"] = reason
    else:
        reply |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    return reply


def test_stop_reason_table_covers_client_library_enums():
    pytest.importorskip("google.genai._gaos", reason="needs a google-genai that the lowest versions exclude")
    from anthropic.types.beta import BetaStopReason
    from google.genai._gaos.types.interactions.interaction import InteractionStatus
    from google.genai.types import FinishReason
    from openai.types.chat.chat_completion import Choice
    from openai.types.responses import ResponseStatus
    from openai.types.responses.response import IncompleteDetails

    incomplete_reasons = get_args(get_args(IncompleteDetails.model_fields["reason"].annotation)[0])
    defined_reasons = {
        AnthropicVendor: get_args(BetaStopReason),
        OpenAIChatVendor: get_args(Choice.model_fields["finish_reason"].annotation),
        OpenAIResponsesVendor: get_args(ResponseStatus) + incomplete_reasons,
        GeminiVendor: [reason.value for reason in FinishReason],
        GeminiInteractionsVendor: get_args(get_args(InteractionStatus)[0]),
    }
    for vendor, reasons in defined_reasons.items():
        assert set(reasons) <= set(" ".join(STOP_REASONS[vendor].values()).split())


@pytest.mark.filterwarnings("ignore::UserWarning")  # Gemini's client warns of an unknown reason.
@pytest.mark.parametrize("uses_client", [True, False])
def test_stop_reason_determines_executed_calls_and_loop_continuation(vendor, uses_client):
    cases = {
        reason: behaviour
        for behaviour, reasons in STOP_REASONS[type(vendor)].items()
        for reason in reasons.split()
    }
    refunds = []

    def refund(order_id: str) -> None:
        refunds.append(order_id)

    for reason, behaviour in (cases | {"added_later": "stopped"}).items():
        refunds.clear()
        gateway = toolgauge.Gateway(":memory:")
        gateway.tool(refund, name="order.refund.create", idempotency_key="order_id")
        toolset, reply = vendor.toolset_class(gateway), build_refund_reply(vendor, reason)
        if uses_client:
            vendor.model_server.replies.append(reply)
            reply = vendor.send_request(toolset.request())
        turn = toolset.run(reply)
        assert (refunds, bool(turn)) == EXPECTED_OUTCOMES[behaviour], reason
        assert (turn.stop_reason, turn.should_stop) == (reason, behaviour == "stopped")


def test_discarded_call_is_recorded_and_gets_result(model_server, gateway, events):
    vendor = AnthropicVendor(model_server)
    turn = vendor.toolset_class(gateway, write_high=True).run(build_refund_reply(vendor, "refusal"))
    assert [block["tool_use_id"] for block in turn.messages[0]["content"]] == ["A1", "A2"]
    assert [(call["result_status"], call["error_code"]) for call in events.calls] == [
        ("rejected", "reply_discarded")
    ] * 2


def test_openai_refusal_or_error_discards_calls(model_server, gateway, refunds):
    chat, responses = OpenAIChatVendor(model_server), OpenAIResponsesVendor(model_server)
    completion, response = build_refund_reply(chat, "stop"), build_refund_reply(responses, "completed")
    completion["choices"][0]["message"]["refusal"] = "I can't help with that."
    refusal = {"type": "message", "content": [{"type": "refusal", "refusal": "I can't help with that."}]}
    for vendor, reply in [
        (chat, completion),
        (chat, completion["choices"][0]["message"]),
        (responses, [*response["output"], refusal]),
        (responses, response | {"error": {"code": "server_error"}}),
    ]:
        assert vendor.toolset_class(gateway, write_high=True).run(reply).should_stop
    assert refunds == []


def test_call_before_fallback_block_is_rejected(model_server, gateway, refunds):
    vendor = AnthropicVendor(model_server)
    reply = build_refund_reply(vendor, "tool_use")
    reply["content"].insert(-1, {"type": "fallback"})
    turn = vendor.toolset_class(gateway, write_high=True).run(reply)
    assert [result.error_code for result in turn.results] == ["reply_discarded", None]
    assert (refunds, bool(turn)) == ([("A2", 100)], True)


def test_blocked_gemini_prompt_stops_loop(gateway):
    turn = GeminiVendor.toolset_class(gateway).run({"promptFeedback": {"blockReason": "SAFETY"}})
    assert (bool(turn), turn.should_stop, turn.stop_reason) == (False, True, "SAFETY")


@pytest.mark.parametrize(("vendor_class", "reason"), CONTINUATIONS)
def test_documented_loop_continues_paused_or_malformed_reply(
    vendor_class, reason, model_server, run_documented_loop
):
    vendor = vendor_class(model_server)
    lookup_reply = vendor.build_reply([("1", vendor.lookup_name, {"order_id": "A1"})])
    model_server.replies += [build_refund_reply(vendor, reason, ()), lookup_reply, vendor.build_reply([])]
    assert not run_documented_loop(vendor_class).should_stop
    assert vendor.get_tool_results(model_server.requests[2])[0][1]["value"] == {"status": "shipped"}
    if vendor_class is AnthropicVendor:
        assert [message["role"] for message in model_server.requests[1]["messages"]] == ["user", "assistant"]
    if vendor_class is GeminiVendor:
        contents = model_server.requests[1]["contents"]
        assert [content["role"] for content in contents] == ["user", "model", "user"]
        assert all(content["parts"][0]["text"] for content in contents)


@pytest.mark.parametrize(("vendor_class", "reason"), CONTINUATIONS)
def test_documented_loop_stops_at_max_continuations(vendor_class, reason, model_server, run_documented_loop):
    model_server.replies += [build_refund_reply(vendor_class(model_server), reason, ())] * 20
    turn = run_documented_loop(vendor_class)
    assert (len(model_server.requests), turn.should_stop, turn.stop_reason) == (11, True, reason)


def test_max_continuations_counts_consecutive_replies_per_run(model_server, gateway):
    vendor = AnthropicVendor(model_server)
    toolset = vendor.toolset_class(gateway, max_continuations=1)
    paused_reply, lookup_reply = (
        build_refund_reply(vendor, "pause_turn", ()),
        vendor.build_reply([("1", "order_get", {})]),
    )
    for _ in range(2):
        with toolgauge.run():
            assert all(toolset.run(reply) for reply in (paused_reply, lookup_reply, paused_reply))
    assert [bool(toolset.run(paused_reply)) for _ in range(3)] == [True, False, True]
    with pytest.raises(ValueError, match="max_continuations"):
        vendor.toolset_class(gateway, max_continuations=-1)
