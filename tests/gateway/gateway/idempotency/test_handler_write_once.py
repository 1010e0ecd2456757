"""One key causes one refund in a real HTTP service, with each store, under concurrency and failures."""

import asyncio
import multiprocessing
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import toolgauge
from tests.support.commands import REPOSITORY_ROOT
from tests.support.gateway_tools import REFUND_ARGUMENTS, create_confirm_callback, register_refund_tool
from tests.support.waiting import wait_until

EXPECTED_REFUND = REFUND_ARGUMENTS | {"key": "k"}
WORKER_SCRIPT = """
import sys, toolgauge
from tests.support.gateway_tools import REFUND_ARGUMENTS, register_refund_tool
gateway = toolgauge.Gateway(sys.argv[1], lease=float(sys.argv[3]))
register_refund_tool(gateway, sys.argv[2], wait_in_flight=60)
print("ready", flush=True)
input()
for _ in range(3):
    result = gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="k")
    print(result.status, result.idempotency_outcome)
"""


@pytest.fixture
def gateway(store):
    return toolgauge.Gateway(store)


def start_worker(store, payments, lease=60):
    command = [sys.executable, "-c", WORKER_SCRIPT, store, payments.url, str(lease)]
    return subprocess.Popen(
        command, cwd=REPOSITORY_ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    )


def release_workers(processes):
    """Wait until every worker is ready, then signal all of them to start calling."""
    for process in processes:
        assert process.stdout.readline() == "ready\n"
    for process in processes:
        process.stdin.write("\n")


def test_repeated_calls_replay_the_first_result(gateway, call, payments, events):
    register_refund_tool(gateway, payments.url)
    results = [call("refund", REFUND_ARGUMENTS, idempotency_key="k") for _ in range(4)]
    assert [(result.status, result.value) for result in results] == [("success", EXPECTED_REFUND)] * 4
    outcomes = [event["idempotency_outcome"] for event in events.calls]
    assert outcomes == ["new", "replayed", "replayed", "replayed"]
    assert len({event["output_digest"] for event in events.calls}) == 1
    assert payments.ledger == [EXPECTED_REFUND]


@pytest.mark.parametrize("wait_seconds", [0, 60])
def test_concurrent_threads_write_once(gateway, payments, events, wait_seconds):
    register_refund_tool(gateway, payments.url, wait_in_flight=wait_seconds)
    barrier = threading.Barrier(32)

    def call_refund(_):
        barrier.wait()
        return gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="k")

    with toolgauge.run() as task, ThreadPoolExecutor(32) as pool:
        results = list(pool.map(task.bind(call_refund), range(32)))
    outcomes = Counter((result.status, result.idempotency_outcome) for result in results)
    assert outcomes["success", "new"] == 1
    assert outcomes["success", "replayed"] + (0 if wait_seconds else outcomes["rejected", "in_flight"]) == 31
    assert (payments.ledger, len(events.calls)) == ([EXPECTED_REFUND], 32)


def test_concurrent_tasks_write_once(gateway, payments):
    register_refund_tool(gateway, payments.url, wait_in_flight=60)

    async def main():
        return await asyncio.gather(
            *(gateway.acall("refund", REFUND_ARGUMENTS, idempotency_key="k") for _ in range(32))
        )

    assert [result.value for result in asyncio.run(main())] == [EXPECTED_REFUND] * 32
    assert payments.ledger == [EXPECTED_REFUND]


def test_concurrent_processes_write_once(store, payments):
    processes = [start_worker(store, payments) for _ in range(4)]
    release_workers(processes)
    lines = [line for process in processes for line in process.communicate()[0].splitlines()]
    assert Counter(lines) == {"success new": 1, "success replayed": 11}
    assert payments.ledger == [EXPECTED_REFUND]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_processes_forked_with_an_open_store_write_once(gateway, payments):
    refund = register_refund_tool(gateway, payments.url, wait_in_flight=60)
    refund("A0", 1, "before")
    children = [
        multiprocessing.get_context("fork").Process(target=refund, args=("A1", 5, "k")) for _ in range(4)
    ]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * 4
    assert refund("A1", 5, "k") == EXPECTED_REFUND
    assert payments.count_refunds_by_order() == {"A0": 1, "A1": 1}


def test_timeout_holds_the_key_and_the_late_result_is_recorded(gateway, call, payments, events):
    register_refund_tool(
        gateway,
        payments.url,
        timeout=0.05,
        fallbacks=[lambda order_id, amount: pytest.fail("must not be called")],
    )
    payments.faults["A1"] = ["hang"]
    first_result = call("refund", REFUND_ARGUMENTS, idempotency_key="k")
    assert (first_result.status, first_result.outcome_unknown) == ("timeout", True)
    assert "may have taken effect" in first_result.hint
    assert (
        events.calls[0].items() >= {"outcome_unknown": True, "timeout_flag": True, "retry_count": 0}.items()
    )
    for key in ("k", "k", "a fresh key"):
        repeat_result = call("refund", REFUND_ARGUMENTS, idempotency_key=key)
        assert repeat_result.status == "rejected"
        assert repeat_result.idempotency_outcome == "in_flight"
        assert repeat_result.outcome_unknown is True
    with pytest.raises(RuntimeError, match="still running"):
        gateway.settle("refund", "k", landed=False, by="ann")

    payments.resume_event.set()
    wait_until(lambda: not gateway.unsettled())
    assert call("refund", REFUND_ARGUMENTS, idempotency_key="k").value == EXPECTED_REFUND
    assert (payments.ledger, len(events.calls)) == ([EXPECTED_REFUND], 5)


@pytest.mark.parametrize("side_effect", ["write_low", "write_high"])
@pytest.mark.parametrize("fault", ["drop", "hang", 500])
def test_lost_response_holds_the_key_until_it_is_settled(gateway, call, payments, fault, side_effect):
    register_refund_tool(gateway, payments.url, 0.2 if fault == "hang" else 60, side_effect=side_effect)
    payments.faults["A1"] = [fault]
    with toolgauge.run(tenant="acme"):
        assert call("refund", REFUND_ARGUMENTS, idempotency_key="k").outcome_unknown
        assert call("refund", REFUND_ARGUMENTS, idempotency_key="k").error_code == "outcome_unknown"
        [held_write] = gateway.unsettled()
        assert held_write.tool == "refund"
        assert held_write.key == "k"
        assert held_write.tenant == "acme"
        assert held_write.business_key == "A1"
        gateway.settle(
            held_write.tool, held_write.key, tenant=held_write.tenant, landed=True, value={"id": 7}, by="ann"
        )
        assert call("refund", REFUND_ARGUMENTS, idempotency_key="k").value == {"id": 7}
    assert wait_until(lambda: payments.ledger) == [EXPECTED_REFUND]
    assert gateway.unsettled() == []


def test_sigkill_during_a_write_holds_the_key_until_confirm_settles_it(store, gateway, payments):
    payments.faults["A1"] = ["hang"]
    with start_worker(store, payments, lease=0.4) as process:
        release_workers([process])
        wait_until(lambda: payments.ledger)
        process.kill()
    register_refund_tool(gateway, payments.url, version="1")
    assert gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="k").idempotency_outcome == "in_flight"
    assert gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="fresh").error_code == "outcome_unknown"
    assert [held_write.key for held_write in gateway.unsettled()] == ["k"]
    assert gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="k").error_code == "outcome_unknown"

    register_refund_tool(gateway, payments.url, version="2", confirm=create_confirm_callback(payments.url))
    result = gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="k")
    assert result.status == "success"
    assert result.idempotency_outcome == "replayed"
    assert result.value == EXPECTED_REFUND
    assert payments.ledger == [EXPECTED_REFUND]


def test_confirm_turns_a_lost_response_into_a_success(gateway, call, payments, events):
    register_refund_tool(gateway, payments.url, confirm=create_confirm_callback(payments.url))
    payments.faults["A1"] = ["drop"]
    refunds = [call("refund", REFUND_ARGUMENTS, idempotency_key="k").value for _ in range(2)]
    assert refunds == [EXPECTED_REFUND, EXPECTED_REFUND]
    assert (events.calls[0]["result_status"], events.calls[0]["outcome_unknown"]) == ("success", False)
    assert (payments.ledger, gateway.unsettled()) == ([EXPECTED_REFUND], [])


@pytest.mark.parametrize(("confirm_after", "refund_count"), [(60, 0), (0, 1)])
def test_negative_confirm_releases_the_key_only_after_confirm_after(
    gateway, call, payments, events, confirm_after, refund_count
):
    register_refund_tool(
        gateway, payments.url, confirm=create_confirm_callback(payments.url), confirm_after=confirm_after
    )
    payments.faults["A1"] = [503]
    assert call("refund", REFUND_ARGUMENTS, idempotency_key="k").outcome_unknown
    assert call("refund", REFUND_ARGUMENTS, idempotency_key="k").ok == bool(refund_count)
    assert len(payments.ledger) == refund_count
    assert bool(events.calls[1]["retry_safe"]) == bool(refund_count)


def test_refused_request_releases_the_key(gateway, call, payments):
    register_refund_tool(gateway, payments.url, single_request=True)
    payments.faults["A1"] = [422]
    first_result = call("refund", REFUND_ARGUMENTS | {"amount": 500}, idempotency_key="k")
    assert first_result.status == "error"
    assert first_result.error_code == "http_422"
    assert first_result.outcome_unknown is False
    assert call("refund", REFUND_ARGUMENTS, idempotency_key="k").idempotency_outcome == "new"
    assert payments.ledger == [EXPECTED_REFUND]


def test_same_key_with_other_arguments_is_rejected(gateway, call, payments):
    register_refund_tool(gateway, payments.url)
    call("refund", REFUND_ARGUMENTS, idempotency_key="k")
    assert call("refund", '{"amount": "5.0", "order_id": "A1"}', idempotency_key="k").value == EXPECTED_REFUND
    mismatch_result = call("refund", REFUND_ARGUMENTS | {"amount": 6}, idempotency_key="k")
    assert mismatch_result.status == "rejected"
    assert mismatch_result.idempotency_outcome == "mismatch"
    assert mismatch_result.value is None
    assert payments.ledger == [EXPECTED_REFUND]


def test_settled_keys_expire_and_held_keys_do_not(store, payments):
    gateway = toolgauge.Gateway(store, keep_keys_for=0.1)
    register_refund_tool(gateway, payments.url)
    payments.faults["A2"] = ["drop"]
    gateway.call("refund", REFUND_ARGUMENTS | {"order_id": "A2"}, idempotency_key="held")
    gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="k")
    wait_until(
        lambda: gateway.call("refund", REFUND_ARGUMENTS, idempotency_key="k").idempotency_outcome == "new"
    )
    assert gateway.call(
        "refund", REFUND_ARGUMENTS | {"order_id": "A2"}, idempotency_key="held"
    ).outcome_unknown
    assert payments.count_refunds_by_order() == {"A1": 2, "A2": 1}
