"""Retries, backoff and timeouts of a call that has passed its checks."""

import asyncio

import pytest

from tests.support.errors import create_status_error
from tests.support.gateway_tools import register_scripted_tool
from tests.support.waiting import wait_until
from toolgauge import Failure


def test_read_is_retried_with_exponential_backoff_and_jitter(gateway, call, clock, events):
    register_scripted_tool(
        gateway, TimeoutError(), create_status_error(503), {"error": "x", "status": 502}, "ok", retries=3
    )
    assert call("tool").value == "ok"
    jitter_factors = [
        delay / max_delay for delay, max_delay in zip(clock.sleeps, [0.2, 0.4, 0.8], strict=True)
    ]
    assert all(0.5 <= factor <= 1 for factor in jitter_factors)
    assert len(set(jitter_factors)) == 3
    assert [(event["retry_count"], event["timeout_flag"]) for event in events.calls] == [(3, True)]


@pytest.mark.parametrize(
    ("error", "attempt_count"), [(create_status_error(404), 1), (KeyError(), 1), (ConnectionError(), 3)]
)
def test_only_transient_errors_are_retried(gateway, call, clock, error, attempt_count):
    executions = register_scripted_tool(gateway, error)
    result = call("tool")
    assert (result.status, len(executions), result.exception) == ("error", attempt_count, error)


def test_retry_waits_for_retry_after(gateway, call, clock):
    register_scripted_tool(gateway, create_status_error(429, {"Retry-After": "3"}), "ok")
    assert (call("tool").value, clock.sleeps) == ("ok", [3])


def test_long_retry_after_is_returned_and_blocks_later_calls(gateway, call, clock):
    executions = register_scripted_tool(gateway, create_status_error(429, {"Retry-After": "120"}), "ok")
    first_result = call("tool")
    assert (first_result.status, first_result.retry_after, clock.sleeps) == ("rate_limited", 120, [])
    assert "Wait 120 s" in first_result.hint
    clock.time += 100
    second_result = call("tool")
    assert (second_result.error_code, second_result.retry_after, len(executions)) == ("rate_limited", 20, 1)
    clock.time += 20
    assert call("tool").ok


def test_custom_classifiers_and_error_hints_apply(gateway, call, clock):
    register_scripted_tool(
        gateway,
        KeyError(),
        "Error: none",
        classify=lambda text: "no_match" if text.startswith("Error") else None,
        classify_error=lambda error: Failure("error", "busy", transient=True),
        errors={"no_match": "Search with fewer words."},
    )
    result = call("tool")
    assert (result.error_code, result.retry_count) == ("no_match", 1)
    assert result.hint.endswith("Search with fewer words.")


def test_async_read_is_cancelled_on_timeout(gateway):
    @gateway.tool(timeout=0.01, retries=0, concurrency=1)
    async def hanging_tool():
        await asyncio.Event().wait()

    assert gateway.call("hanging_tool").status == "timeout"
    # If it were not cancelled, it would hold the only concurrency slot and the next call could not start.
    wait_until(lambda: gateway.call("hanging_tool").status == "timeout")


@pytest.mark.parametrize(
    ("options", "attempt_count", "side_effect"),
    [
        ({}, 1, None),
        ({"timeout": 5}, 1, None),
        ({"retries": 1}, 2, None),
        ({"side_effect": "read"}, 3, "read"),
    ],
)
def test_tool_with_undeclared_side_effect_is_retried_only_if_retries_is_set(
    gateway, clock, events, options, attempt_count, side_effect
):
    attempts = []

    @gateway.tool(**options)
    def send():
        attempts.append(1)
        raise TimeoutError

    assert gateway.call("send").status == "timeout"
    assert (len(attempts), events.calls[0]["side_effect"]) == (attempt_count, side_effect)
