"""`Sandbox`: injected faults, the fake clock, isolation from the real store, and `assert_writes_once`."""

import asyncio
import time

import pytest

import toolgauge
from tests.support.gateway_tools import register_write_tool
from toolgauge import testing
from toolgauge.plans import Plan


@pytest.fixture
def sandbox(gateway):
    with testing.Sandbox(gateway) as active_sandbox:
        yield active_sandbox


@pytest.mark.parametrize("timeout", [None, 30])
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("fault", "status", "error_code", "write_count", "is_outcome_unknown"),
    [
        (testing.timeout(), "timeout", "TimeoutError", 0, True),
        (testing.timeout(landed=True), "timeout", "TimeoutError", 1, True),
        (testing.rate_limited(), "rate_limited", "http_429", 0, False),
        (testing.server_error(502), "error", "http_502", 0, True),
        (testing.empty_result([]), "success", None, 0, False),
        (testing.connection_lost(), "error", "ConnectionResetError", 1, True),
    ],
)
def test_injected_fault_gives_the_expected_write_result(
    gateway, sandbox, call, timeout, is_async, fault, status, error_code, write_count, is_outcome_unknown
):
    effects = []

    async def write():
        effects.append(1)

    function = write if is_async else lambda: effects.append(1)
    gateway.tool(function, name="write", single_request=True, retries=0, timeout=timeout)
    sandbox.inject("write", fault)
    result = call("write", idempotency_key="k")
    assert result.status == status
    assert result.error_code == error_code
    assert result.outcome_unknown == is_outcome_unknown
    assert len(effects) == sandbox.executions["write"] == write_count
    assert sandbox.events.of("write")[0]["result_status"] == status


def test_faults_apply_in_order_and_backoff_is_skipped(gateway, sandbox):
    gateway.tool(lambda: "ok", name="read", retries=3, max_wait=1000, backoff=0.001)
    sandbox.inject("read", testing.rate_limited(250), times=2)
    sandbox.inject("read", testing.server_error())
    result = gateway.call("read")
    assert (result.value, result.retry_count) == ("ok", 3)
    assert sum(sandbox.waits) == pytest.approx(500, abs=20)


def test_wait_for_a_concurrent_call_is_not_skipped(gateway, sandbox):
    gateway.tool(lambda n: time.sleep(0.05), name="slow", concurrency=1, max_wait=60)
    assert Plan({n: toolgauge.Proposal("slow", {"n": n}) for n in "abc"}, merge=dict).run(gateway).ok


def test_advance_ends_the_breaker_cooldown(gateway, sandbox):
    gateway.tool(lambda: "ok", name="read", retries=0, breaker=(1, 3000))
    sandbox.inject("read", testing.server_error())
    assert [gateway.call("read").error_code for _ in range(2)] == ["http_503", "circuit_open"]
    sandbox.advance(3000)
    assert gateway.call("read").ok


def test_sandbox_shares_no_state_with_the_real_gateway(gateway):
    executions = register_write_tool(gateway)
    assert gateway.call("write", idempotency_key="real").ok
    with testing.Sandbox(gateway) as sandbox:
        outcomes = [gateway.call("write", idempotency_key=key).idempotency_outcome for key in ("real", "t")]
        assert outcomes == ["new"] * 2
        sandbox.inject("write", testing.rate_limited(200), times=None)
        assert not gateway.call("write", idempotency_key="u").ok
    outcomes = [gateway.call("write", idempotency_key=key).idempotency_outcome for key in ("real", "t")]
    assert (outcomes, len(executions), len(sandbox.events.calls)) == (["replayed", "new"], 4, 3)


def test_assert_writes_once_fails_unless_there_is_exactly_one_write(gateway, sandbox):
    effects = []
    gateway.tool(lambda: effects.append(1), name="undeclared")
    gateway.tool(lambda: effects.extend([1, 1]), name="retries_inside", side_effect="write_low")
    register_write_tool(gateway)
    with pytest.raises(AssertionError, match="3 times in 3 calls"):
        sandbox.assert_writes_once("undeclared")
    with pytest.raises(AssertionError, match="2 times"):
        sandbox.assert_writes_once("retries_inside", idempotency_key="k", effects=lambda: len(effects))
    with pytest.raises(AssertionError, match=r"(?s)0 times.*idempotency_key_missing"):
        sandbox.assert_writes_once("write")
    results = asyncio.run(sandbox.aassert_writes_once("write", idempotency_key="k", repeats=1))
    assert [result.idempotency_outcome for result in results] == ["new", "replayed"]


def test_invalid_use_of_the_sandbox_raises(gateway, sandbox):
    register_write_tool(gateway)
    with pytest.raises(LookupError, match="no tool 'wirte'"):
        sandbox.inject("wirte", testing.timeout())
    with pytest.raises(TypeError, match=r"timeout\(\)"):
        sandbox.inject("write", testing.timeout)
    with pytest.raises(RuntimeError, match="with"):
        testing.Sandbox(gateway).assert_writes_once("write")
