"""Lookup of a registered tool by name and version."""

import pytest

import toolgauge


def test_latest_version_is_the_default_and_a_duplicate_version_is_an_error(gateway, call, events):
    call_version_1 = gateway.tool(lambda: "one", name="tool", version="1")
    gateway.tool(lambda: "two", name="tool", version="2")
    assert (call("tool").value, call("tool", version="1").value, call_version_1()) == ("two", "one", "one")
    assert [event["tool_version"] for event in events.calls] == ["2", "1", "1"]
    assert "1, 2" in call("tool", version="3").hint
    with pytest.raises(ValueError, match="already registered"):
        gateway.tool(lambda: 3, name="tool", version="2")


def test_unknown_tool_hint_suggests_only_allowed_names(events):
    gateway = toolgauge.Gateway(allow=["order.*", "docs.*"])
    for name in ("order.refund", "orders.refund", "docs.search"):
        gateway.tool(lambda: 1, name=name)
    result = gateway.call("order_refund")
    assert (result.error_code, result.hint.split(": ")[-1]) == ("unknown_tool", "order.refund.")
    assert events.calls[0]["tool_name"] == "order_refund"
    assert gateway.call("orders.refund").error_code == "permission_denied"
