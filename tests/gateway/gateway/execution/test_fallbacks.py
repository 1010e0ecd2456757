"""Fallbacks: their order, their own policy, and when one may replace a write."""

from tests.support.gateway_tools import create_raising_function, register_scripted_tool, register_write_tool
from toolgauge import ToolError


def test_fallbacks_run_in_order_under_their_own_policy(gateway, call, clock, events):
    forbidden_executions = register_scripted_tool(gateway, "secret", name="forbidden", scopes=["admin"])
    register_scripted_tool(gateway, KeyError(), name="broken")
    cache_executions = register_scripted_tool(gateway, "stale", name="cache")
    register_scripted_tool(gateway, TimeoutError(), fallbacks=["forbidden", "broken", "cache"])
    result = call("tool", {"n": 7})
    assert result.status == "degraded"
    assert result.value == "stale"
    assert result.ok is True
    assert forbidden_executions == []
    assert cache_executions == [7]
    assert result.degrade_reason == "tool failed (TimeoutError); used cache"
    recorded_values = [(event["degrade_reason"], event["retry_count"]) for event in events.calls]
    assert recorded_values == [(result.degrade_reason, 2)]


def test_hint_advises_the_model_when_all_fallbacks_fail(gateway, call, clock):
    register_scripted_tool(gateway, TimeoutError(), fallbacks=[lambda: 1 / 0])
    result = call("tool")
    assert (result.status, result.degrade_reason) == ("timeout", None)
    assert "Answer without this tool, or tell the user" in result.hint


def test_function_fallback_does_not_inherit_single_request(gateway):
    def send_fallback(item: str = "x"):
        raise ConnectionRefusedError

    register_write_tool(
        gateway,
        create_raising_function(ConnectionRefusedError()),
        single_request=True,
        fallbacks=[send_fallback],
    )
    assert gateway.call("write", idempotency_key="k").outcome_unknown


def test_undeclared_fallback_of_a_write_holds_the_key(gateway, clock):
    fallback_executions = []

    @gateway.tool
    def fallback(item="x"):
        fallback_executions.append(item)
        raise TimeoutError

    register_write_tool(
        gateway,
        create_raising_function(ToolError("down", no_effect=True, transient=True)),
        fallbacks=["fallback"],
    )
    assert [gateway.call("write", idempotency_key="k").outcome_unknown for _ in range(2)] == [True, True]
    assert fallback_executions == ["x"]


def test_function_fallback_of_a_tool_with_undeclared_side_effect_is_not_retried(gateway, clock):
    attempts = []

    def send():
        attempts.append(1)
        raise TimeoutError

    gateway.tool(send, fallbacks=[send])
    assert (gateway.call("send").status, len(attempts)) == ("timeout", 2)
