"""Real clients with a fault injected at each step of a write, checked against the service's ledger."""

import itertools
import threading
import time
from functools import partial
from typing import NamedTuple

import grpc
import psycopg
import pytest
import stripe

import toolgauge
from tests.support import real_clients
from tests.support.fake_clock import FakeClock
from tests.support.faulty_services import SHORT_TIMEOUT_SECONDS, GrpcService, HttpService, run_postgres
from tests.support.ports import reserve_closed_port
from toolgauge import testing

CASE_IDS = itertools.count()


class FaultCase(NamedTuple):
    fault: str
    step_count: int
    faulty_step: int
    single_request: bool


def list_cases(faults):
    positions = [(1, 1), (2, 1), (2, 2)]
    return [
        FaultCase(fault, *position, single_request)
        for fault, position, single_request in itertools.product(faults, positions, (False, True))
    ]


def run_case(case, send_write, read_ledger):
    """Call one write twice, with a retry and a fallback available. Only the first invocation gets the fault.

    Return whether the key was released, after checking that the gateway repeated nothing.
    """
    gateway, case_id, invocations = toolgauge.Gateway(":memory:"), next(CASE_IDS), []
    gateway.context.clock = FakeClock()

    def pay():
        invocations.append(invocation := len(invocations) + 1)
        for step in range(1, case.step_count + 1):
            fault = case.fault if (invocation, step) == (1, case.faulty_step) else None
            response = send_write(f"write-{case_id}-{step}-{invocation}", fault)
            if getattr(response, "status_code", getattr(response, "status", None)) in range(400, 600):
                return response
            if case.single_request and step < case.step_count:
                toolgauge.mark_effect()  # `single_request` requires this after an earlier request.
        return "paid"

    gateway.tool(
        pay, side_effect="write_low", single_request=case.single_request, timeout=None, fallbacks=[pay]
    )
    with testing.capture() as events:
        first_result, second_result = (gateway.call("pay", idempotency_key="k") for _ in range(2))

    applied_writes = {name for name in read_ledger() if name.startswith(f"write-{case_id}-")}
    assert len({name.rpartition("-")[2] for name in applied_writes}) <= 1, (case, applied_writes)
    if first_result.outcome_unknown:
        assert (invocations, second_result.error_code) == ([1], "outcome_unknown"), case
        assert not any(event["retry_safe"] for event in events.calls), case
        return False
    assert second_result.ok, (case, second_result)
    assert len(applied_writes) == case.step_count or case.fault.startswith("redirect"), (case, applied_writes)
    return len(invocations) > 1


def is_release_expected(case, no_effect_faults):
    return case.single_request and case.faulty_step == 1 and case.fault in no_effect_faults


@pytest.fixture
def closed_port():
    with reserve_closed_port() as port:
        yield port


@pytest.fixture
def http_service(closed_port, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(stripe, "enable_telemetry", False)
    # Skips the clients' backoff, which happens in the test's thread.
    sleep, test_thread = time.sleep, threading.current_thread()
    monkeypatch.setattr(
        time, "sleep", lambda seconds: threading.current_thread() is test_thread or sleep(seconds)
    )
    service = HttpService(closed_port)
    yield service
    service.stop_listening()


HTTP_FAULTS = {
    "connection_refused": [],
    "throttled": ["429"],
    "declined": ["402"],
    "unavailable": ["503"],
    "disconnect_before_write": ["disconnect"],
    "error_after_write": ["apply 500"],
    "disconnect_after_write": ["apply disconnect"],
    "timeout_after_write": ["apply hang"],
    "error_then_throttled": ["apply 500", "429"],
    "disconnect_then_throttled": ["apply disconnect", "429"],
    "disconnect_then_connection_refused": ["apply stop_listening disconnect"],
    "redirect_to_missing_page": ["apply 303:/receipt"],
    "redirect_to_throttled_post": ["apply 307:/throttled"],
    "redirect_to_closed_port": ["apply 303:http://127.0.0.1:CLOSED_PORT/"],
    "redirect_post_to_closed_port": ["apply 307:http://127.0.0.1:CLOSED_PORT/"],
}
HTTP_NO_EFFECT_FAULTS = ("connection_refused", "throttled", "declined")
# Name -> (factory, the settings of `has_retries` to test).
HTTP_CLIENTS = {
    "requests": (real_clients.create_requests_sender, [False, True]),
    "requests_response": (partial(real_clients.create_requests_sender, returns_response=True), [False, True]),
    "httpx": (real_clients.create_httpx_sender, [False]),
    "httpx_response": (partial(real_clients.create_httpx_sender, returns_response=True), [False]),
    "urllib": (real_clients.create_urllib_sender, [False]),
    "urllib3": (real_clients.create_urllib3_sender, [False, True]),
    "aiohttp": (real_clients.create_aiohttp_sender, [False]),
    "boto3": (real_clients.create_boto3_sender, [False, True]),
    "stripe": (real_clients.create_stripe_sender, [False, True]),
    "openai": (real_clients.create_openai_sender, [False, True]),
}


@pytest.mark.parametrize(
    ("client", "has_retries"),
    [(client, has_retries) for client, (_, settings) in HTTP_CLIENTS.items() for has_retries in settings],
)
def test_http_write_is_never_repeated(http_service, client, has_retries):
    send_request = HTTP_CLIENTS[client][0](http_service.url, has_retries)

    def send_write(name, fault):
        if fault == "connection_refused":
            http_service.stop_listening()
        else:
            http_service.start_listening()
        if fault is not None:
            http_service.scripts[name] = [*HTTP_FAULTS[fault]]
        return send_request(name, SHORT_TIMEOUT_SECONDS if fault == "timeout_after_write" else 60)

    for case in list_cases(HTTP_FAULTS):
        is_redirect_to_response = case.fault in ("redirect_to_missing_page", "redirect_to_throttled_post")
        if client == "stripe" and case.single_request and is_redirect_to_response:
            continue  # A redirect is a second request, and Stripe's exception does not record it.
        is_released = run_case(case, send_write, lambda: http_service.ledger)
        if not is_release_expected(case, HTTP_NO_EFFECT_FAULTS):
            assert not is_released, case
        elif not has_retries or case.fault == "declined":  # No client retries a 402.
            assert is_released, case


GRPC_FAULTS = {
    "connection_refused": "",
    "throttled": "RESOURCE_EXHAUSTED",
    "invalid": "INVALID_ARGUMENT",
    "unavailable_after_write": "apply UNAVAILABLE",
    "error_after_write": "apply INTERNAL",
    "timeout_after_write": "apply hang",
    "large_response": "apply large_response",
    "large_metadata": "apply large_metadata",
}


def test_grpc_write_is_never_repeated(closed_port):
    service, options = GrpcService(), [("grpc.enable_http_proxy", 0)]

    def send_write(name, fault):
        port = closed_port if fault == "connection_refused" else service.port
        with grpc.insecure_channel(f"127.0.0.1:{port}", options) as channel:
            request = f"{name} {GRPC_FAULTS.get(fault, 'apply')}".encode()
            timeout = SHORT_TIMEOUT_SECONDS if fault == "timeout_after_write" else 60
            channel.unary_unary("/test.Ledger/Write")(request, timeout=timeout)

    try:
        for case in list_cases(GRPC_FAULTS):
            is_released = run_case(case, send_write, lambda: service.ledger)
            assert is_released == is_release_expected(case, ("throttled", "invalid")), case
    finally:
        service.stop()


INSERT_SQL = "INSERT INTO ledger VALUES ('{name}')"
TERMINATE_SQL = "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(60)"
POSTGRES_FAULTS = {
    "connection_refused": INSERT_SQL,
    "constraint_violation": INSERT_SQL + ", (NULL)",
    "serialization_failure": f"DO $$ BEGIN {INSERT_SQL}; RAISE serialization_failure; END $$",
    "disconnect_before_commit": f"DO $$ BEGIN {INSERT_SQL}; {TERMINATE_SQL}; END $$",
    "disconnect_after_commit": f"DO $$ BEGIN {INSERT_SQL}; COMMIT; {TERMINATE_SQL}; END $$",
    "timeout_after_commit": f"DO $$ BEGIN {INSERT_SQL}; COMMIT; PERFORM pg_sleep(60); END $$",
    # psycopg raises DataError while it decodes the row, which the server has committed.
    "undecodable_result": INSERT_SQL + " RETURNING 'infinity'::timestamp",
}
POSTGRES_NO_EFFECT_FAULTS = ("connection_refused", "constraint_violation", "serialization_failure")


def test_postgres_write_is_never_repeated(closed_port):
    with run_postgres() as parameters, psycopg.connect(**parameters, autocommit=True) as ledger_connection:

        def send_write(name, fault):
            overrides = {"port": closed_port} if fault == "connection_refused" else {}
            with psycopg.connect(**parameters | overrides, autocommit=True) as connection:
                if fault == "timeout_after_commit":
                    connection.execute("SET statement_timeout = 50")
                cursor = connection.execute(POSTGRES_FAULTS.get(fault, INSERT_SQL).format(name=name))
                if cursor.description:
                    cursor.fetchall()

        def read_ledger():
            return [name for (name,) in ledger_connection.execute("SELECT name FROM ledger")]

        for case in list_cases(POSTGRES_FAULTS):
            is_released = run_case(case, send_write, read_ledger)
            assert is_released == is_release_expected(case, POSTGRES_NO_EFFECT_FAULTS), case
