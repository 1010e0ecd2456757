"""`Toolset.request` and `Toolset.run`, through each vendor's real client library."""

import asyncio
import json
import threading

import pytest

import toolgauge
from tests.gateway.providers.vendors import (
    VENDOR_CLASSES,
    AnthropicVendor,
    GeminiInteractionsVendor,
    GeminiVendor,
    OpenAIChatVendor,
    OpenAIResponsesVendor,
)
from toolgauge import providers


def test_results_are_returned_in_order_with_call_ids(vendor, gateway, events):
    second_call_finished = threading.Event()

    @gateway.tool
    def slow() -> bool:
        return second_call_finished.wait(9)

    @gateway.tool
    def quick() -> None:
        second_call_finished.set()

    calls = ("z", "slow", {}), ("y", "quick", {}), ("x", vendor.lookup_name, {"order_id": "订单"})
    turn, results = vendor.run_turn(vendor.toolset_class(gateway), *calls)
    assert results == [
        ("z", {"status": "success", "value": True}),
        ("y", {"status": "success", "value": None}),
        ("x", {"status": "success", "value": {"id": "订单", "lines": 10}}),
    ]
    assert turn.reason == "parallel: 3 independent reads"
    assert {(call["tool_call_id"], call["tool_name"], call["reason"]) for call in events.calls} == {
        (call_id, name, turn.reason) for call_id, name in (("z", "slow"), ("y", "quick"), ("x", "order.get"))
    }


def test_turn_with_write_runs_sequentially_and_writes_once(vendor, gateway, events, refunds):
    refund = vendor.refund_name, {"order_id": "A1", "amount": 5}
    calls = ("1", *refund), ("2", vendor.lookup_name, {"order_id": "A1"}), ("3", *refund)
    _, results = vendor.run_turn(vendor.toolset_class(gateway, write_high=True), *calls)
    assert refunds == [("A1", 5)]
    assert [result.get("replayed") for _, result in results] == [None, None, True]
    assert [(call["tool_call_id"], call["reason"]) for call in events.calls] == [
        (call_id, "serial: order.refund.create is a write") for call_id in "123"
    ]


def test_write_without_key_rule_requires_key_argument(vendor, gateway):
    with toolgauge.run(tenant="acme"):
        _, results = vendor.run_turn(
            vendor.toolset_class(gateway), ("1", "note", {"text": "hi", "idempotency_key": "n1"})
        )
    schema = vendor.get_tool_schemas(vendor.model_server.requests[0])["note"]
    assert [*schema["properties"]] == schema["required"] == ["text", "idempotency_key"]
    assert results == [("1", {"status": "success", "value": "acme: hi"})]


def test_toolset_accepts_dict_reply_and_rejects_other_formats(vendor, gateway):
    toolset = vendor.toolset_class(gateway)
    reply = vendor.build_reply([("1", vendor.lookup_name, {"order_id": "A1"})])
    assert asyncio.run(toolset.arun(reply)).results[0].value == {"id": "A1", "lines": 10}
    assert toolset.run(vendor.build_reply([])).messages == []
    for other_class in VENDOR_CLASSES:
        if other_class.toolset_class is not vendor.toolset_class:
            with pytest.raises(TypeError, match="reply must be"):
                toolset.run(other_class.build_reply([("1", "note", {})]))


@pytest.mark.parametrize("vendor_class", [OpenAIChatVendor, OpenAIResponsesVendor])
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("arguments_text", ['{"order_id": "A', "[1]", "{'order_id': 'A1'}", "[" * 100_000])
def test_model_can_correct_malformed_json(
    vendor_class, strict, arguments_text, model_server, gateway, events
):
    vendor = vendor_class(model_server)
    toolset = vendor.toolset_class(gateway, strict=strict)
    vendor.run_turn(toolset, ("1", "order_get", arguments_text))
    _, ((_, first), (_, second)) = vendor.run_turn(toolset, ("2", "order_get", '{"order_id": "A1"}'))
    assert (first["error_code"], second["status"]) == ("invalid_arguments", "success")
    assert "JSON" in first["hint"]
    assert [call["result_status"] for call in events.calls] == ["rejected", "success"]


@pytest.mark.parametrize("vendor_class", [OpenAIChatVendor, OpenAIResponsesVendor, AnthropicVendor])
def test_call_truncated_by_token_limit_is_rejected(vendor_class, model_server, gateway, refunds):
    vendor = vendor_class(model_server)
    toolset = vendor.toolset_class(gateway, write_high=True)
    calls = [
        ("1", vendor.refund_name, {"order_id": "A1", "amount": 5}),
        ("2", vendor.refund_name, {"order_id": "A2"}),
    ]
    model_server.replies.append(vendor.build_reply(calls, is_truncated=True))
    turn = toolset.run(vendor.send_request(toolset.request()))
    assert [result.error_code for result in turn.results] == [None, "invalid_arguments"]
    assert refunds == [("A1", 5)]


def test_gemini_results_without_ids_keep_call_order(model_server, gateway):
    calls = [(None, "order.get", {"order_id": order}) for order in "BA"]
    _, results = GeminiVendor(model_server).run_turn(providers.Gemini(gateway), *calls)
    assert [(call_id, result["value"]["id"]) for call_id, result in results] == [(None, "B"), (None, "A")]


@pytest.mark.parametrize(
    ("vendor_class", "request_options", "expected_fields"),
    [
        (OpenAIChatVendor, {}, {"tool_choice": "auto"}),
        (
            OpenAIChatVendor,
            {"choice": "required", "parallel": True},
            {"tool_choice": "required", "parallel_tool_calls": True},
        ),
        (
            OpenAIChatVendor,
            {"choice": "order.get"},
            {"tool_choice": {"type": "function", "function": {"name": "order_get"}}},
        ),
        (
            OpenAIResponsesVendor,
            {"choice": "none", "parallel": False},
            {"tool_choice": "none", "parallel_tool_calls": False},
        ),
        (
            OpenAIResponsesVendor,
            {"choice": "order.get"},
            {"tool_choice": {"type": "function", "name": "order_get"}},
        ),
        (AnthropicVendor, {"choice": "required"}, {"tool_choice": {"type": "any"}}),
        (AnthropicVendor, {"choice": "none", "parallel": False}, {"tool_choice": {"type": "none"}}),
        (
            AnthropicVendor,
            {"choice": "order.get", "parallel": False},
            {"tool_choice": {"type": "tool", "name": "order_get", "disable_parallel_tool_use": True}},
        ),
        (GeminiVendor, {"choice": "none"}, {"toolConfig": {"functionCallingConfig": {"mode": "NONE"}}}),
        (
            GeminiVendor,
            {"choice": "order.get"},
            {"toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["order.get"]}}},
        ),
        (GeminiInteractionsVendor, {"choice": "required"}, {"generation_config": {"tool_choice": "any"}}),
        (
            GeminiInteractionsVendor,
            {"choice": "note"},
            {"generation_config": {"tool_choice": {"allowed_tools": {"mode": "any", "tools": ["note"]}}}},
        ),
    ],
)
def test_request_sends_tool_choice_and_parallel_setting(
    vendor_class, request_options, expected_fields, model_server, gateway
):
    vendor = vendor_class(model_server)
    model_server.replies.append(vendor.build_reply([]))
    vendor.send_request(vendor.toolset_class(gateway).request(**request_options))
    unrelated_fields = {
        "model",
        "messages",
        "input",
        "contents",
        "tools",
        "max_tokens",
        "generationConfig",
        "stream",
    }
    assert {
        key: value for key, value in model_server.requests[0].items() if key not in unrelated_fields
    } == expected_fields


def test_request_sends_tool_examples(vendor, gateway):
    vendor.run_turn(vendor.toolset_class(gateway), ("1", vendor.lookup_name, {"order_id": "A1"}))
    request = vendor.model_server.requests[0]
    if isinstance(vendor, AnthropicVendor):
        assert request["tools"][0]["input_examples"] == [{"order_id": "A1"}]
    else:
        assert vendor.get_tool_schemas(request)[vendor.lookup_name]["examples"] == [{"order_id": "A1"}]


def test_toolset_rejects_stream_and_accepts_its_final_response(model_server, gateway):
    def format_chunk(delta, stop_reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": stop_reason}
        return f"data: {json.dumps({'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"

    first_delta = {
        "index": 0,
        "id": "1",
        "type": "function",
        "function": {"name": "order_get", "arguments": '{"ord'},
    }
    second_delta = {"index": 0, "function": {"arguments": 'er_id": "A1", "lines": null}'}}
    chunks = format_chunk({"role": "assistant", "tool_calls": [first_delta]}) + format_chunk(
        {"tool_calls": [second_delta]}, "tool_calls"
    )
    model_server.replies += [chunks + "data: [DONE]\n\n"] * 2
    vendor, toolset = OpenAIChatVendor(model_server), providers.OpenAIChat(gateway, strict=True)
    with vendor.send_request(toolset.request() | {"stream": True}) as stream:
        for invalid_reply in (stream, next(stream)):
            with pytest.raises(TypeError, match="final response"):
                toolset.run(invalid_reply)
    with vendor.client.chat.completions.stream(model="m", messages=[], **toolset.request()) as stream:
        assert toolset.run(stream.get_final_completion()).results[0].value == {"id": "A1", "lines": 10}


def test_turn_can_be_rerun_after_approval(model_server, gateway, refunds):
    gateway.tool(lambda account: "closed", name="close", side_effect="write_high", idempotency_key="account")
    vendor, toolset = AnthropicVendor(model_server), providers.Anthropic(gateway, write_high=True)
    model_server.replies.append(
        vendor.build_reply([("1", vendor.refund_name, {"order_id": "A1"}), ("2", "close", {"account": "C"})])
    )
    reply = vendor.send_request(toolset.request())
    (approval_id,) = toolset.run(reply).pending
    gateway.approve(approval_id, by="ann")
    turn = toolset.run(reply)
    assert ([result.value for result in turn.results], turn.pending) == ([{"refunded": 100}, "closed"], [])
    assert len(refunds) == 1


@pytest.mark.parametrize(
    "vendor_class", [OpenAIChatVendor, OpenAIResponsesVendor, AnthropicVendor, GeminiVendor]
)
def test_documented_loop_sends_tool_result(vendor_class, model_server, run_documented_loop):
    vendor = vendor_class(model_server)
    model_server.replies += [
        vendor.build_reply([("1", vendor.lookup_name, {"order_id": "A1"})]),
        vendor.build_reply([]),
    ]
    run_documented_loop(vendor_class)
    assert vendor.get_tool_results(model_server.requests[1]) == [
        ("1", {"status": "success", "value": {"status": "shipped"}})
    ]
