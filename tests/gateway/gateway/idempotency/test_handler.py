"""Whether a write's key is settled, held or released after a failure, a fallback or a cancellation."""

import asyncio
import socket
import sys
import threading

import httpx
import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

import toolgauge
from tests.support.errors import GraphInterrupt
from tests.support.fake_clock import FakeClock
from tests.support.gateway_tools import (
    create_failing_body,
    create_raising_function,
    http_client,
    register_write_tool,
)
from tests.support.ports import find_free_port
from tests.support.waiting import wait_until
from toolgauge import ToolError


def post_to_closed_port():
    return http_client.post(f"http://127.0.0.1:{find_free_port()}")


def post_to_closed_port_with_requests():
    with requests.Session() as session:
        session.trust_env = False
        return session.post(f"http://127.0.0.1:{find_free_port()}")


async def post_to_closed_port_async():
    async with httpx.AsyncClient(trust_env=False, verify=False) as client:
        return await client.post(f"http://127.0.0.1:{find_free_port()}")


def post_with_connect_timeout():
    # When a listener's backlog is full, Linux ignores further connection attempts.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as server,
        socket.create_connection(server.getsockname()),
    ):
        return http_client.post(f"http://127.0.0.1:{server.getsockname()[1]}", timeout=0.05)


def retry_after_read_timeout():
    try:
        raise httpx.ReadTimeout("slow")
    except httpx.ReadTimeout:
        return post_to_closed_port()


def fail_after_first_effect():
    toolgauge.mark_effect()
    return post_to_closed_port()


def raise_wrapped_timeout():
    raise ToolError("payment_failed") from TimeoutError()


@pytest.mark.parametrize(
    ("body", "repeat_outcome"),
    [
        (post_to_closed_port, "new"),
        (post_to_closed_port_async, "new"),
        pytest.param(
            post_with_connect_timeout,
            "new",
            marks=pytest.mark.skipif(
                sys.platform != "linux", reason="relies on Linux ignoring connections to a full backlog"
            ),
        ),
        (post_to_closed_port_with_requests, "new"),
        (create_raising_function(ToolError("declined", no_effect=True)), "new"),
        (lambda: {"error": "too many", "status": 429, "retry_after": 0}, "new"),
        (create_raising_function(ToolError("declined")), "replayed"),
        (lambda: {"error": "sold_out"}, "replayed"),
        (lambda: {"error": "timed out, caught by the tool"}, "in_flight"),
        (lambda: {"error": "conflict", "status": 409}, "in_flight"),
        (create_raising_function(KeyError("id")), "in_flight"),
        (create_raising_function(ExceptionGroup("tasks", [ConnectionRefusedError()])), "in_flight"),
        (lambda: http_client.get(f"http://127.0.0.1:{find_free_port()}/receipt"), "in_flight"),
        (retry_after_read_timeout, "in_flight"),
        (fail_after_first_effect, "in_flight"),
        (raise_wrapped_timeout, "in_flight"),
    ],
)
@pytest.mark.parametrize("timeout", [None, 60])
def test_only_a_failure_proven_to_have_no_effect_releases_the_key(
    gateway, clock, body, repeat_outcome, timeout
):
    executions = register_write_tool(
        gateway, body, errors={"sold_out": "Offer another."}, timeout=timeout, single_request=True
    )
    first_result, second_result = (gateway.call("write", idempotency_key="k") for _ in range(2))
    assert not first_result.ok
    assert first_result.outcome_unknown == (repeat_outcome == "in_flight")
    assert second_result.idempotency_outcome == repeat_outcome
    assert len(executions) == (2 if repeat_outcome == "new" else 1)
    assert second_result.status == ("rejected" if repeat_outcome == "in_flight" else first_result.status)


def test_nested_write_counts_as_an_effect_of_the_outer_write(gateway, call):
    register_write_tool(gateway, name="inner")
    register_write_tool(
        gateway,
        lambda: (gateway.call("inner", idempotency_key="i"), post_to_closed_port()),
        single_request=True,
    )
    assert call("write", idempotency_key="k").outcome_unknown


@pytest.mark.parametrize(
    ("errors", "options", "attempt_count", "is_outcome_unknown"),
    [
        ([ConnectionRefusedError()] * 3, {}, 1, True),
        ([ConnectionRefusedError()] * 3, {"single_request": True}, 2, False),
        (
            [ConnectionRefusedError()] * 3,
            {"side_effect": "write_high", "retries": 0, "approval": None, "single_request": True},
            1,
            False,
        ),
        ([TimeoutError()], {}, 1, True),
        ([TimeoutError()], {"idempotent": True}, 2, False),
        ([TimeoutError(), ConnectionRefusedError()], {"idempotent": True}, 2, True),
    ],
)
def test_write_is_retried_only_if_it_had_no_effect_or_is_idempotent(
    gateway, call, clock, events, errors, options, attempt_count, is_outcome_unknown
):
    executions = register_write_tool(gateway, create_failing_body(errors), **{"retries": 1} | options)
    assert call("write", idempotency_key="k").outcome_unknown == is_outcome_unknown
    assert len(executions) == attempt_count
    assert bool(events.calls[0]["retry_safe"]) == (attempt_count == 2 and isinstance(errors[0], TimeoutError))


def test_fallback_writes_under_the_key_of_the_primary_tool(gateway, call):
    fallback_executions = register_write_tool(gateway, name="fallback")
    executions = register_write_tool(
        gateway, post_to_closed_port, single_request=True, fallbacks=["fallback"]
    )
    assert [call("write", idempotency_key="k").status for _ in range(2)] == ["degraded", "degraded"]
    assert (executions, fallback_executions) == (["x"], ["x"])


@pytest.mark.parametrize("confirm_result", [None, [], {}, {"error": "down"}, RuntimeError()])
def test_inconclusive_confirm_leaves_the_key_held(gateway, call, confirm_result):
    def confirm_write(key, arguments):
        if isinstance(confirm_result, Exception):
            raise confirm_result
        return confirm_result

    executions = register_write_tool(
        gateway, create_raising_function(TimeoutError()), confirm=confirm_write, confirm_after=0
    )
    assert [call("write", idempotency_key="k").outcome_unknown for _ in range(2)] == [True, True]
    assert executions == ["x"]


def test_confirm_cannot_release_the_write_of_a_fallback(gateway, call):
    fallback_executions = register_write_tool(
        gateway, create_raising_function(TimeoutError()), name="fallback"
    )
    register_write_tool(
        gateway,
        post_to_closed_port,
        single_request=True,
        fallbacks=["fallback"],
        confirm=lambda key, arguments: False,
        confirm_after=0,
    )
    assert [call("write", idempotency_key="k").outcome_unknown for _ in range(2)] == [True, True]
    assert fallback_executions == ["x"]


def test_confirm_cannot_release_a_running_write(gateway):
    resume_event = threading.Event()
    executions = register_write_tool(
        gateway, resume_event.wait, timeout=0.01, confirm=lambda key, arguments: False, confirm_after=0
    )
    assert [gateway.call("write", idempotency_key="k").outcome_unknown for _ in range(2)] == [True, True]
    resume_event.set()
    assert wait_until(lambda: executions) == ["x"]


@pytest.mark.parametrize("timeout", [None, 60])
def test_cancelled_write_has_an_unknown_outcome(gateway, events, timeout):
    async def main():
        started, resume_event = asyncio.Event(), asyncio.Event()

        @gateway.tool(side_effect="write_low", timeout=timeout, wait_in_flight=60)
        async def write():
            started.set()
            await resume_event.wait()
            return "late"

        task = asyncio.create_task(gateway.acall("write", idempotency_key="k"))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert [held_write.key for held_write in gateway.unsettled()] == ["k"]
        resume_event.set()
        return await gateway.acall("write", idempotency_key="k")

    repeat_result = asyncio.run(main())
    assert (events.calls[0]["result_status"], events.calls[0]["outcome_unknown"]) == ("cancelled", True)
    assert (repeat_result.value, repeat_result.outcome_unknown) == (
        ("late", False) if timeout else (None, True)
    )


def test_cancellation_at_any_point_neither_repeats_a_write_nor_leaks_its_key(store, events):
    gateway = toolgauge.Gateway(store)
    executions = register_write_tool(gateway, wait_in_flight=60)

    async def main():
        for index in range(60):
            task = asyncio.create_task(
                gateway.acall("write", {"item": str(index)}, idempotency_key=str(index))
            )
            await asyncio.sleep(index * 0.00005)
            task.cancel()
            await asyncio.wait([task])
            repeat_result = await gateway.acall("write", {"item": str(index)}, idempotency_key=str(index))
            assert repeat_result.value == "ok"

    asyncio.run(main())
    assert (executions, len(events.calls)) == ([str(index) for index in range(60)], 120)


@pytest.mark.parametrize("timeout", [None, 60])
def test_framework_interrupt_propagates_and_releases_the_key(gateway, call, events, timeout):
    bodies = iter([create_raising_function(GraphInterrupt()), lambda: "ok"])
    register_write_tool(
        gateway, lambda: next(bodies)(), timeout=timeout, breaker=(1, 60), fallbacks=[lambda: "fallback"]
    )
    with pytest.raises(GraphInterrupt):
        call("write", idempotency_key="k")
    assert call("write", idempotency_key="k").value == "ok"
    assert [event["result_status"] for event in events.pauses + events.calls] == ["interrupted", "success"]


def test_keyboard_interrupt_in_a_write_holds_the_key(gateway, events):
    register_write_tool(gateway, create_raising_function(KeyboardInterrupt()), timeout=None)
    with pytest.raises(KeyboardInterrupt):
        gateway.call("write", idempotency_key="k")
    assert gateway.call("write", idempotency_key="k").outcome_unknown
    assert events.calls[0]["result_status"] == "cancelled"


FAULTS = {
    "connection_refused": ConnectionRefusedError,
    "connection_reset": ConnectionResetError,
    "timeout": TimeoutError,
    "tool_bug": KeyError,
}


@given(st.lists(st.sampled_from("abc")), st.lists(st.sampled_from([None, *FAULTS]), min_size=1))
def test_no_fault_sequence_applies_a_key_twice(keys, faults):
    gateway, applied_keys, fault_sequence = toolgauge.Gateway(":memory:"), [], iter(faults * 200)
    gateway.context.clock = FakeClock()

    def send(key: str):
        if (fault := next(fault_sequence)) != "connection_refused":
            applied_keys.append(key)
        if fault:
            raise FAULTS[fault]

    gateway.tool(send, name="fallback", idempotency_key="key", timeout=None, single_request=True)
    gateway.tool(send, idempotency_key="key", timeout=None, single_request=True, fallbacks=["fallback"])
    results = [(key, gateway.call("send", {"key": key})) for key in keys]
    assert sorted(applied_keys) == sorted(
        {key for key, result in results if result.ok or result.outcome_unknown}
    )
