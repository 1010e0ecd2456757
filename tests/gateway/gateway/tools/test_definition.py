"""A tool's definition, derived from its function and the options of `gateway.tool`."""

import json
from functools import partial

import pytest

import toolgauge
from tests.support.gateway_tools import register_write_tool
from tests.support.tool_definitions import Line, order
from toolgauge import contracts, providers


def test_definition_is_derived_from_the_signature_and_docstring(gateway):
    gateway.tool(order, output_schema=Line)
    tool = gateway.tools["order"]
    assert (tool.description, tool.side_effect, tool.timeout) == ("Place an order.", "read", 10)
    assert tool.input_schema["required"] == ["lines"]
    assert tool.input_schema["additionalProperties"] is False
    assert (
        tool.input_schema["properties"]["limit"].items()
        >= {"default": 5, "minimum": 1, "maximum": 50}.items()
    )
    assert tool.output_schema["required"] == ["sku"]


def test_input_schema_accepts_a_model_and_string_annotations(gateway):
    def add(line: "Line", user: "OnlyForCheckers" = toolgauge.injected()) -> "Line":  # noqa: B008, F821
        return line

    gateway.tool(add)
    gateway.tool("line")(lambda sku, count: (sku, count))
    gateway.tool(lambda sku, count: (sku, count), name="line", input_schema=Line)
    assert gateway.call("line", {"sku": "x"}).value == ("x", 1)
    with toolgauge.run(user="ann"):
        assert gateway.call("add", {"line": {"sku": "x"}}).value == Line(sku="x")


@pytest.mark.parametrize(
    "options",
    [
        {"side_effect": "write"},
        {"side_effect": "write_high", "retries": 1},
        {"side_effect": "write_low", "retries": 2},
        {"timeout": 0},
        {"max_wait": -1},
        {"rate_limit": 5},
        {"approval": True},
        {"business_key": "nothing"},
        {"field_rules": {"nothing": "scope"}},
        {"input_schema": {"type": "thing"}},
        {"scope": "a"},
    ],
)
def test_invalid_option_raises_at_registration(gateway, options):
    with pytest.raises((TypeError, ValueError)):
        gateway.tool(order, **options)
    assert not gateway.tools


def test_arguments_bound_by_partial_are_neither_exposed_nor_settable(gateway):
    def search(query: str, tenant: str, api_key: str = "hunter2", **other_arguments):
        return tenant

    gateway.tool(partial(search, tenant="acme"))
    exposed_json = json.dumps([providers.OpenAIChat(gateway).definitions(), contracts.export(gateway)])
    assert "acme" not in exposed_json
    assert "hunter2" not in exposed_json
    assert gateway.call("search", {"query": "x"}).value == "acme"
    assert [*gateway.call("search", {"query": "x", "tenant": "other"}).fields] == ["tenant"]


def test_function_with_an_idempotency_key_parameter_is_a_write(gateway):
    executions = []

    @gateway.tool
    def refund(order_id: str, idempotency_key: str):
        executions.append(order_id)
        raise TimeoutError

    assert gateway.call("refund", {"order_id": "A", "idempotency_key": "k"}).outcome_unknown
    assert executions == ["A"]


def test_single_request_is_validated_and_implies_a_write(gateway):
    with pytest.raises(TypeError, match="single_request must be True or False"):
        gateway.tool(lambda: None, name="send", single_request="no")
    gateway.tool(lambda: None, name="send", single_request=True)
    assert gateway.tools["send"].side_effect == "write_low"


def test_registering_a_write_requires_a_store():
    with pytest.raises(ValueError, match="needs a store"):
        register_write_tool(toolgauge.Gateway())
