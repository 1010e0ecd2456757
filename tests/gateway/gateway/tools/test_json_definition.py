"""Registration of a tool from a JSON definition."""

import json

import pytest

import toolgauge
from tests.support.tool_definitions import REFUND_DEFINITION


def test_json_definition_sets_the_schema_scopes_and_side_effect(gateway, call):
    gateway.register(json.dumps(REFUND_DEFINITION), lambda **arguments: arguments, approval=None)
    tool = gateway.tools["order.refund.create"]
    assert (tool.side_effect, tool.scopes) == ("write_high", {"order:refund:write"})
    assert tool.input_schema == REFUND_DEFINITION["input_schema"]
    valid_arguments = {"orderId": "A1", "amount": 5, "tags": [], "idempotencyKey": "k"}
    with toolgauge.run(scopes=["order:refund:write"]):
        assert (
            call(tool.name, {"orderId": "A1", "amount": "5", "idempotencyKey": "k"}).value == valid_arguments
        )
        assert call(tool.name, {"orderId": "A1", "amount": 5}, idempotency_key="k").value == valid_arguments
        repaired_tags = call(tool.name, valid_arguments | {"tags": '["7"]', "idempotencyKey": "2"}).value[
            "tags"
        ]
        assert repaired_tags == [7]
        assert call(tool.name, {"orderId": "A1", "amount": 5}).error_code == "idempotency_key_missing"
        assert set(call(tool.name, {"orderId": "B", "x": 1}).fields) == {"orderId", "amount", "x"}
        for amount in (float("nan"), "NaN", "true"):
            assert call(tool.name, valid_arguments | {"amount": amount}).error_code == "invalid_arguments"
    with pytest.raises(ValueError, match="sideEffect"):
        gateway.register({"name": "vague"}, lambda: None)


@pytest.mark.parametrize("key_property", [{"idempotencyKey": {"type": "string"}}, {}])
def test_function_receives_the_idempotency_key_under_a_closed_schema(gateway, key_property):
    properties = {"id": {"type": "integer"}} | key_property
    schema = {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }
    text = "\ufeff" + json.dumps({"name": "tool", "sideEffect": "low_write", "input_schema": schema})
    gateway.register(text, lambda id, idempotency_key: idempotency_key)
    assert gateway.call("tool", {"id": 1, "idempotencyKey": "k"}).value == "k"
    assert gateway.call("tool", {"id": 1}).error_code == "idempotency_key_missing"


@pytest.mark.parametrize("name", ["single_request", "singleRequest"])
def test_json_definition_sets_single_request(gateway, name):
    definition = {"name": "send", "sideEffect": "low_write"}
    gateway.register(json.dumps(definition | {name: True}), lambda: None)
    assert gateway.tools["send"].single_request
    with pytest.raises(ValueError, match="single_request"):
        gateway.register(definition | {name: "false"}, lambda: None)
