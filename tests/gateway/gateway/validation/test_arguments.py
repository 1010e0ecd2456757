"""Parsing, repair and validation of a call's arguments, against type annotations or a JSON Schema."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolgauge
from tests.support.tool_definitions import REFUND_DEFINITION, order


@pytest.mark.parametrize(
    "arguments",
    [
        {"lines": [{"sku": "x", "count": "2"}], "limit": "5"},
        {"lines": '[{"sku": "x", "count": 2}]'},
        {"lines": json.dumps([json.dumps({"sku": "x", "count": 2})])},
        '{"lines": [{"sku": "x", "count": 2}]}',
        json.dumps('{"lines": [{"sku": "x", "count": 2}]}'),
    ],
)
def test_numeric_strings_and_json_encoded_arguments_are_repaired(gateway, call, arguments):
    gateway.tool(order)
    original_json = json.dumps(arguments)
    assert call("order", arguments).value == ([["x", 2]], 5, "a")
    assert json.dumps(arguments) == original_json


@pytest.mark.parametrize(
    ("arguments", "expected_fields"),
    [
        ({}, {"lines"}),
        ({"lines": [{"count": "hunter2"}], "limit": 99}, {"lines.0.sku", "lines.0.count", "limit"}),
        ({"lines": [], "colour": "hunter2"}, {"colour"}),
        ({"lines": [], "limit": True}, {"limit"}),
        ({"lines": [], "limit": 2.5, "cost": "NaN"}, {"limit", "cost"}),
        ('{"lines": [', {"arguments"}),
        ("[]", {"arguments"}),
    ],
)
def test_rejection_names_the_invalid_fields_but_not_their_values(gateway, call, arguments, expected_fields):
    gateway.tool(order)
    result = call("order", arguments)
    assert result.status == "rejected"
    assert result.error_code == "invalid_arguments"
    assert set(result.fields) == expected_fields
    assert all(name in result.hint for name in expected_fields)
    assert "hunter2" not in result.to_json()


def test_arguments_are_checked_against_the_signature_when_the_schema_is_open(gateway):
    gateway.tool(lambda a: a, name="tool", input_schema={"type": "object"}, side_effect="write_low")
    assert set(gateway.call("tool", {"b": 1}, idempotency_key="k").fields) == {"a", "b"}


def test_remote_schema_reference_is_not_fetched(gateway, payments, caplog):
    payments.ledger.append({"key": "schema", "order_id": ""})
    gateway.tool(lambda **_: 1, name="tool", input_schema={"$ref": f"{payments.url}/refunds?key=schema"})
    assert gateway.call("tool").error_code == "check_failed"
    assert "Unresolvable" in caplog.text
    caplog.clear()


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda children: (
        st.lists(children) | st.dictionaries(st.sampled_from(["lines", "sku", "limit", "amount"]), children)
    ),
    max_leaves=6,
)


@given(JSON_VALUES, st.booleans())
def test_any_json_arguments_give_a_serializable_result(arguments, as_text):
    gateway = toolgauge.Gateway()
    gateway.tool(order, timeout=None)
    gateway.tool(lambda **_: 1, name="json", input_schema=REFUND_DEFINITION["input_schema"], timeout=None)
    for name in gateway.tools:
        result = gateway.call(name, json.dumps(arguments) if as_text else arguments)
        assert json.loads(result.to_json()).get("error_code") in (None, "invalid_arguments")
