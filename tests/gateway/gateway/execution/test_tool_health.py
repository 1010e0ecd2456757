"""Which failures count toward a tool's circuit breaker."""

from dataclasses import dataclass

import pytest

from tests.support.errors import create_response, create_status_error
from tests.support.gateway_tools import register_scripted_tool
from toolgauge import ToolError


@pytest.mark.parametrize(
    "client_error",
    [create_status_error(400), create_status_error(403), ToolError("no_such_order"), {"error": "not_found"}],
)
def test_client_error_neither_opens_the_breaker_nor_runs_a_fallback(gateway, client_error):
    executions = register_scripted_tool(
        gateway, client_error, breaker=(1, 30), fallbacks=[lambda: "fallback"]
    )
    for _ in range(3):
        assert gateway.call("tool", {"n": "x"}).error_code == "invalid_arguments"
        assert gateway.call("tool").status == "error"
    assert len(executions) == 3


@dataclass
class BuildJob:
    id: int
    error: str


@pytest.mark.parametrize(
    ("value", "opens_breaker"),
    [
        ({"id": 1, "status": "error", "error": "build step 3 exited 1"}, False),
        ({"status": "error", "error": "build step 3 exited 1"}, False),
        ({"job_id": 1, "state": "failed", "error": "timeout"}, False),
        ('{"job_id": 1, "error": "build failed"}', False),
        (BuildJob(1, "build failed"), False),
        ({"error": "card_declined"}, False),
        ({"error": "the database is down", "request_id": "r1", "rows": []}, True),
        ({"status": "error", "error": "timeout"}, True),
        ({"status": "error", "code": 503}, True),
        ({"success": False, "job_id": 1}, True),
        (create_response(503), True),
    ],
)
def test_returned_record_of_a_failed_job_does_not_open_the_breaker(gateway, value, opens_breaker):
    gateway.tool(lambda: value, name="get_job", breaker=(1, 30))
    assert not gateway.call("get_job").ok
    assert (gateway.call("get_job").error_code == "circuit_open") == opens_breaker


def test_failure_from_a_custom_classifier_opens_the_breaker(gateway):
    value = {"id": 1, "status": "error"}
    gateway.tool(lambda: value, name="get_job", breaker=(1, 30), classify=lambda value: "backend_down")
    assert [gateway.call("get_job").error_code for _ in range(2)] == ["backend_down", "circuit_open"]
