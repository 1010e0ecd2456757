"""Conversion of tools and results to MCP's formats."""

import pytest
from jsonschema import Draft202012Validator

from tests.gateway.providers.sample_tools import Part, create_gateway
from toolgauge import providers


def test_mcp_types_accept_definitions_and_results(gateway):
    types = pytest.importorskip("mcp.types")
    toolset = providers.MCP(gateway, write_high=True)
    listed_tools = types.ListToolsResult.model_validate(toolset.request()).tools
    hints = {
        tool.name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint)
        for tool in listed_tools
    }
    assert hints == {"order.get": (True, None), "order.refund.create": (False, True), "note": (False, False)}
    valid_request = types.CallToolRequestParams(name="order.get", arguments={"order_id": "A1"})
    invalid_request = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": {"name": "order.get"}}
    turn = toolset.run([valid_request, invalid_request])
    success_result, error_result = map(types.CallToolResult.model_validate, turn.messages)
    assert (success_result.is_error, success_result.structured_content) == (False, {"id": "A1", "lines": 10})
    assert (error_result.is_error, turn.results[1].call_id) == (True, "7")


def test_recursive_model_schema_has_object_type_at_root():
    gateway = create_gateway(lambda **fields: fields["title"], name="part", input_schema=Part)
    schema = providers.mcp_definition(gateway.tools["part"])["inputSchema"]
    assert (schema["type"], schema["required"], "$ref" in schema) == ("object", ["title"], False)
    assert not Draft202012Validator(schema).is_valid({"title": "a", "parts": [{}]})


def test_definition_omits_key_argument_when_key_rule_exists():
    def pay(order: str, idempotency_key: str): ...

    schema = providers.mcp_definition(create_gateway(pay, idempotency_key="order").tools["pay"])[
        "inputSchema"
    ]
    assert [*schema["properties"]] == schema["required"] == ["order"]


def test_undeclared_tool_has_no_read_only_hint(gateway):
    gateway.tool(lambda: "sent", name="send_email")
    assert providers.mcp_definition(gateway.tools["send_email"])["annotations"] == {}


def test_result_messages_mask_secrets():
    toolset = providers.MCP(create_gateway(lambda: {"password": "hunter2"}, name="account"))
    assert "hunter2" not in str(toolset.run({"name": "account"}).messages)
