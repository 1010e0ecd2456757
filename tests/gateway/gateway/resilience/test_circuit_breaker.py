"""The circuit breaker's states, and its interaction with idempotency keys."""

from tests.support.gateway_tools import register_scripted_tool


def test_breaker_opens_allows_one_probe_and_closes_on_success(gateway, call, clock):
    executions = register_scripted_tool(gateway, *[KeyError()] * 3, "ok", breaker=(2, 30))
    assert [call("tool").error_code for _ in range(3)] == ["KeyError", "KeyError", "circuit_open"]
    assert (call("tool").retry_after, len(executions)) == (30, 2)
    clock.time += 30
    assert [call("tool").error_code for _ in range(2)] == ["KeyError", "circuit_open"]
    clock.time += 30
    assert [call("tool").status for _ in range(2)] == ["success", "success"]


def test_open_circuit_claims_no_key_and_still_replays(gateway, clock):
    register_scripted_tool(gateway, "ok", KeyError(), "ok", breaker=(1, 30), idempotency_key="n")
    error_codes = [gateway.call("tool", {"n": n}).error_code for n in (1, 2, 3, 1)]
    assert error_codes == [None, "KeyError", "circuit_open", None]
    clock.time += 30
    assert gateway.call("tool", {"n": 3}).idempotency_outcome == "new"
