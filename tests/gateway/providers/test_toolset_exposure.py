"""Which tools a toolset exposes, and validation of its arguments."""

import pytest

import toolgauge
from tests.gateway.providers.sample_tools import list_definition_names, ship
from tests.gateway.providers.vendors import AnthropicVendor
from toolgauge import providers


def test_write_high_tool_is_hidden_and_rejected_by_default(vendor, gateway, events, refunds):
    calls = [
        (call_id, name, {"order_id": "A1"})
        for call_id, name in (("1", vendor.refund_name), ("2", "order.refund.create"))
    ]
    _, results = vendor.run_turn(vendor.toolset_class(gateway), *calls)
    assert [*vendor.get_tool_schemas(vendor.model_server.requests[0])] == [vendor.lookup_name, "note"]
    assert [result["error_code"] for _, result in results] == ["permission_denied"] * 2
    assert [(call["tool_name"], call["permission_decision"]) for call in events.calls] == [
        ("order.refund.create", "deny")
    ] * 2
    assert not refunds


def test_only_exposes_write_high_tool_by_exact_name_alone(gateway):
    assert list_definition_names(providers.MCP(gateway, only="order.*")) == ["order.get"]
    assert list_definition_names(providers.MCP(gateway, only="order.*", write_high=True)) == [
        "order.get",
        "order.refund.create",
    ]
    assert list_definition_names(providers.MCP(gateway, only=["note", "order.refund.create"])) == [
        "order.refund.create",
        "note",
    ]
    turn = providers.MCP(gateway, only="note").run({"name": "order.get", "arguments": {"order_id": "A1"}})
    assert turn.results[0].error_code == "permission_denied"


def test_definitions_follow_allow_list_of_current_run(gateway):
    gateway.allow = lambda run: ["*"] if run else ["note"]
    toolset = providers.Anthropic(gateway)
    assert list_definition_names(toolset) == ["note"]
    with toolgauge.run():
        assert list_definition_names(toolset) == ["order_get", "note"]


def test_raising_allow_list_rejects_call(gateway, caplog):
    allow_lists = iter([None, ["*"]])
    gateway.allow = lambda run: [*next(allow_lists)]
    turn = providers.Anthropic(gateway).run(
        AnthropicVendor.build_reply([("1", "order_get", {"order_id": "A1"})])
    )
    assert turn.results[0].error_code == "check_failed"
    assert "TypeError" in caplog.text
    caplog.clear()


def test_invalid_toolset_arguments_raise(gateway):
    with pytest.raises(ValueError, match="matches no tool"):
        providers.OpenAIChat(gateway, only=["ordr.*"]).request()
    with pytest.raises(ValueError, match="an exposed tool"):
        providers.OpenAIChat(gateway).request("order.refund.create")
    with pytest.raises(ValueError, match="no setting"):
        providers.Gemini(gateway).request(parallel=False)
    with pytest.raises(ValueError, match="no tool is exposed"):
        providers.OpenAIChat(gateway, only=[]).request("required")
    with pytest.raises(ValueError, match="example 1 of ship does not match its schema: payments is required"):
        gateway.tool(ship, examples=[{}])
    assert providers.OpenAIChat(gateway, only=[]).request() == {}
    assert providers.MCP(gateway, only=[]).request() == {"tools": []}
