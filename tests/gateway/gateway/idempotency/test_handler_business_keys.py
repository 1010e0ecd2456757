"""The same business key with the same arguments is a replay, whatever the idempotency key."""

import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolgauge
from tests.support.commands import REPOSITORY_ROOT
from tests.support.gateway_tools import (
    REFUND_ARGUMENTS,
    create_confirm_callback,
    create_raising_function,
    register_refund_tool,
    register_write_tool,
)
from tests.support.waiting import wait_until
from toolgauge import ToolError

WORKER_SCRIPT = """
import os, sys, toolgauge
from tests.support.gateway_tools import register_refund_tool
gateway = toolgauge.Gateway(sys.argv[1])
register_refund_tool(gateway, sys.argv[2], max_wait=60)
print("ready", flush=True)
input()
for order in range(10):
    arguments = {"order_id": str(order), "amount": 5}
    assert gateway.call("refund", arguments, idempotency_key=os.urandom(8).hex()).ok
"""


@pytest.fixture
def gateway(store):
    return toolgauge.Gateway(store)


def test_new_idempotency_key_replays_the_first_result(gateway, call, payments):
    register_refund_tool(gateway, payments.url)
    first_result = call("refund", REFUND_ARGUMENTS, idempotency_key="first")
    check_result = gateway.check(toolgauge.Proposal("refund", REFUND_ARGUMENTS, idempotency_key="checked"))
    option_key_result = call("refund", REFUND_ARGUMENTS, idempotency_key="explicit")
    argument_key_result = call("refund", REFUND_ARGUMENTS | {"idempotency_key": "from the model"})
    for result in (check_result, option_key_result, argument_key_result):
        assert (result.idempotency_outcome, result.value) == ("replayed", first_result.value)
    assert payments.ledger == [REFUND_ARGUMENTS | {"key": "first"}]


def test_key_that_replayed_is_rejected_with_other_arguments(gateway, payments):
    register_refund_tool(gateway, payments.url)
    for key in ("first", "second"):
        gateway.call("refund", REFUND_ARGUMENTS, idempotency_key=key)
    result = gateway.call("refund", REFUND_ARGUMENTS | {"amount": 6}, idempotency_key="second")
    assert (result.error_code, len(payments.ledger)) == ("idempotency_mismatch", 1)


def test_other_arguments_or_another_tenant_are_a_new_write(gateway, payments):
    register_refund_tool(gateway, payments.url)
    outcomes = []
    for index, (tenant, amount) in enumerate([("a", 5), ("a", 6), ("b", 5), ("a", 5), ("a", 6)]):
        with toolgauge.run(tenant=tenant):
            result = gateway.call("refund", REFUND_ARGUMENTS | {"amount": amount}, idempotency_key=str(index))
        outcomes.append(result.idempotency_outcome)
    assert outcomes == ["new", "new", "new", "replayed", "replayed"]


def test_new_idempotency_key_is_a_new_write_without_a_business_key(gateway):
    executions = register_write_tool(gateway)
    for key in "ab":
        gateway.call("write", idempotency_key=key)
    assert executions == ["x", "x"]


def test_business_key_index_expires_with_its_idempotency_key(store):
    gateway = toolgauge.Gateway(store, keep_keys_for=0.1)
    executions = register_write_tool(gateway, business_key="item")
    gateway.call("write", {"item": "x"}, idempotency_key="first")
    keys = map(str, range(10_000))
    wait_until(
        lambda: gateway.call("write", {"item": "x"}, idempotency_key=next(keys)) and len(executions) == 2
    )


def test_concurrent_threads_with_distinct_keys_write_once(store, payments):
    barrier = threading.Barrier(8)

    def refund_orders(thread_index):
        gateway = toolgauge.Gateway(store)
        register_refund_tool(gateway, payments.url, max_wait=60)
        statuses = []
        for order in range(5):
            barrier.wait(60)
            arguments = {"order_id": str(order), "amount": 5}
            statuses.append(
                gateway.call("refund", arguments, idempotency_key=f"{thread_index}-{order}").status
            )
        return statuses

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(refund_orders, range(8))) == [["success"] * 5] * 8
    assert payments.count_refunds_by_order() == dict.fromkeys("01234", 1)


def test_concurrent_processes_with_distinct_keys_write_once(store, payments):
    command = [sys.executable, "-c", WORKER_SCRIPT, store, payments.url]
    options = {
        "cwd": REPOSITORY_ROOT,
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "text": True,
        "bufsize": 1,
    }
    processes = [subprocess.Popen(command, **options) for _ in range(3)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
    for process in processes:
        process.stdin.write("\n")
    for process in processes:
        process.communicate()
    assert [process.returncode for process in processes] == [0] * 3
    assert payments.count_refunds_by_order() == dict.fromkeys("0123456789", 1)


@pytest.mark.parametrize(
    "body", [lambda: "ok", create_raising_function(TimeoutError())], ids=["settled", "held"]
)
def test_write_between_the_lookup_and_the_claim_is_detected(store, gateway, body):
    other_gateway = toolgauge.Gateway(store)
    other_executions = register_write_tool(other_gateway, body, business_key="item")
    executions = register_write_tool(gateway, business_key="item")
    find_conflict = gateway.context.repository.find_conflict

    def find_conflict_then_write(*arguments):
        lookup = find_conflict(*arguments)
        other_gateway.call("write", {"item": "x"}, idempotency_key="other")
        return lookup

    gateway.context.repository.find_conflict = find_conflict_then_write
    gateway.call("write", {"item": "x"}, idempotency_key="own")
    assert (other_executions, executions) == (["x"], [])


def test_confirm_receives_the_held_key(gateway, payments):
    register_refund_tool(gateway, payments.url, version="1")
    payments.faults["A1"] = ["drop"]
    assert gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="first").outcome_unknown
    register_refund_tool(
        gateway, payments.url, version="2", confirm=create_confirm_callback(payments.url), confirm_after=0
    )
    refund = gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="second").value
    assert refund == REFUND_ARGUMENTS | {"key": "first"}
    assert (len(payments.ledger), gateway.unsettled()) == (1, [])


def test_declined_write_replays_until_it_is_released(gateway, events):
    bodies = iter([create_raising_function(ToolError("insufficient_funds")), lambda: "paid"])
    executions = register_write_tool(gateway, lambda: next(bodies)(), business_key="item")
    for key in ("first", "second"):
        declined_result = gateway.call("write", {"item": "x"}, idempotency_key=key)
        assert declined_result.error_code == "insufficient_funds"
        assert declined_result.idempotency_key == "first"
    gateway.settle("write", declined_result.idempotency_key, landed=False, by="on-call")
    results = [gateway.call("write", {"item": "x"}, idempotency_key=key) for key in ("second", "first")]
    outcomes = [(result.value, result.idempotency_outcome) for result in results]
    assert outcomes == [("paid", "new"), ("paid", "replayed")]
    assert len(executions) == 2


def test_successful_write_cannot_be_released(gateway):
    register_write_tool(gateway)
    gateway.call("write", idempotency_key="k")
    with pytest.raises(LookupError, match="no unsettled or failed write"):
        gateway.settle("write", "k", landed=False, by="on-call", force=True)


def test_releasing_a_write_with_invalid_output_requires_force(gateway):
    executions = register_write_tool(gateway, output_schema=int)
    assert gateway.call("write", idempotency_key="k").error_code == "invalid_output"
    with pytest.raises(RuntimeError, match="took effect"):
        gateway.settle("write", "k", landed=False, by="on-call")
    gateway.settle("write", "k", landed=True, value=7, by="on-call")
    assert (gateway.call("write", idempotency_key="k").value, executions) == (7, ["x"])


def test_repeat_after_a_forced_release_is_not_retry_safe(gateway, events, caplog):
    key, resume_event = "buyer@example.com", threading.Event()
    register_write_tool(gateway, resume_event.wait, timeout=0.01, version="1")
    gateway.call("write", idempotency_key=key)
    gateway.settle("write", key, landed=False, by="on-call", force=True)
    register_write_tool(gateway, version="2")
    assert gateway.call("write", idempotency_key=key).idempotency_outcome == "new"
    resume_event.set()
    wait_until(lambda: "freed and reused" in caplog.text)
    assert not events.calls[1]["retry_safe"]
    assert key not in caplog.text


ERRORS_BY_FAULT = {
    "none": None,
    "no_effect": ToolError("busy", no_effect=True),
    "declined": ToolError("declined"),
    "timeout": TimeoutError(),
}


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from("abcd"),
            st.sampled_from("AB"),
            st.integers(1, 2),
            st.sampled_from(list(ERRORS_BY_FAULT)),
            st.booleans(),
        ),
        max_size=20,
    )
)
def test_no_sequence_of_keys_faults_and_releases_repeats_a_write(steps):
    gateway, payment_counts, fault_history = toolgauge.Gateway(":memory:"), Counter(), []

    @gateway.tool(business_key="order_id", timeout=None, retries=0, breaker=None)
    def refund(order_id: str, amount: int):
        if fault_history[-1] in ("none", "timeout"):
            payment_counts[order_id, amount] += 1
        if error := ERRORS_BY_FAULT[fault_history[-1]]:
            raise error

    for key, order_id, amount, fault, should_settle in steps:
        fault_history.append(fault)
        result = gateway.call("refund", {"order_id": order_id, "amount": amount}, idempotency_key=key)
        assert not result.ok or payment_counts[order_id, amount] == 1
        if should_settle and result.error_code == "declined":
            gateway.settle("refund", result.idempotency_key, landed=False, by="on-call")
        for write in gateway.unsettled() if should_settle else ():
            gateway.settle("refund", write.key, landed=True, by="on-call")
    assert set(payment_counts.values()) <= {1}
