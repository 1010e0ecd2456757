"""Classification of an attempt: whether it failed, and what proves that a write had no effect."""

import httpx
import pytest

import toolgauge
from tests.support.errors import create_response
from tests.support.gateway_tools import create_failing_body, create_raising_function, register_write_tool
from toolgauge import Failure, ToolError


def test_write_that_returns_error_text_is_neither_a_success_nor_repeated(gateway):
    attempts = []

    @gateway.tool(idempotency_key="order_id")
    def refund(order_id: str) -> str:
        attempts.append(order_id)
        return "Error: connection refused"

    assert [gateway.call("refund", {"order_id": "A1"}).ok for _ in range(2)] == [False, False]
    assert attempts == ["A1"]


def test_custom_classifier_can_accept_error_text_as_success(gateway):
    gateway.tool(lambda: "ERROR: disk full", name="read_log", classify=lambda text: False)
    assert gateway.call("read_log", {}).value == "ERROR: disk full"


REFUSED_REQUEST_BODIES = {
    "raised_response": lambda: create_response(429).raise_for_status(),
    "returned_response": lambda: create_response(429),
    "returned_exception": lambda: {"error": ConnectionRefusedError()},
    "envelope_status": lambda: {"error": "slow down", "status": 429},
    "envelope_code": lambda: {"error": "rate_limited"},
    "tool_error": create_raising_function(ToolError("rate_limited")),
    "listed_code": lambda: create_response(404).raise_for_status(),
}


@pytest.mark.parametrize("single_request", [False, True])
@pytest.mark.parametrize("body_name", REFUSED_REQUEST_BODIES)
def test_refused_request_proves_no_effect_only_with_single_request(gateway, clock, body_name, single_request):
    errors = {"http_404": "Try another id."}
    executions = register_write_tool(
        gateway, REFUSED_REQUEST_BODIES[body_name], single_request=single_request, errors=errors
    )
    first_result, second_result = (gateway.call("write", idempotency_key="k") for _ in range(2))
    assert first_result.outcome_unknown == second_result.outcome_unknown == (not single_request)
    assert len(executions) == (2 if single_request else 1)


@pytest.mark.parametrize(
    "options",
    [
        {"body": create_raising_function(ToolError("busy", no_effect=True, transient=True))},
        {
            "body": create_raising_function(KeyError()),
            "classify_error": lambda error: Failure("error", "busy", transient=True, no_effect=True),
        },
    ],
)
def test_declared_no_effect_allows_retry_and_fallback(gateway, clock, options):
    executions = register_write_tool(gateway, retries=1, fallbacks=[lambda item="x": "fallback"], **options)
    assert (gateway.call("write", idempotency_key="k").value, len(executions)) == ("fallback", 2)


def test_hint_of_a_held_write_names_the_release_options(gateway):
    register_write_tool(gateway, create_raising_function(ConnectionRefusedError()))
    for _ in range(2):
        hint = gateway.call("write", idempotency_key="k").hint
        assert all(option in hint for option in ("single_request=True", "no_effect=True", "confirm"))


def test_refused_request_caused_by_a_timeout_holds_the_key(gateway):
    def raise_error():
        raise ToolError("rate_limited") from TimeoutError()

    register_write_tool(gateway, raise_error, single_request=True)
    assert gateway.call("write", idempotency_key="k").outcome_unknown


def test_tool_error_raised_while_handling_a_timeout_holds_the_key(gateway):
    def raise_error():
        try:
            create_response(504).raise_for_status()
        except httpx.HTTPStatusError:
            raise ToolError("payment_failed") from None

    register_write_tool(gateway, raise_error)
    assert gateway.call("write", idempotency_key="k").outcome_unknown


def test_mark_effect_overrides_declared_no_effect(gateway):
    register_write_tool(
        gateway,
        lambda: (toolgauge.mark_effect(), create_raising_function(ToolError("busy", no_effect=True))()),
    )
    assert gateway.call("write", idempotency_key="k").outcome_unknown


def test_exception_with_a_raising_getattr_holds_the_key(gateway):
    class ResponseBodyError(Exception):
        def __getattr__(self, name):
            raise KeyError(name)

    register_write_tool(gateway, create_raising_function(ResponseBodyError()))
    result = gateway.call("write", idempotency_key="k")
    assert (result.error_code, result.outcome_unknown) == ("ResponseBodyError", True)


@pytest.mark.parametrize("retries", [0, 1])
def test_no_effect_under_a_new_key_does_not_make_a_timed_out_write_retry_safe(
    gateway, clock, events, retries
):
    errors = [TimeoutError(), ToolError("busy", no_effect=True, transient=True)]
    executions = register_write_tool(gateway, create_failing_body(errors), retries=retries)
    for key in ("first", "second", "second"):
        gateway.call("write", idempotency_key=key)
    assert len(executions) == 3
    assert not any(call["retry_safe"] for call in events.calls)


def test_repeat_after_a_timeout_with_no_effect_is_retry_safe(gateway, events):
    errors = [ToolError("timeout", no_effect=True), ToolError("busy", no_effect=True)]
    register_write_tool(gateway, create_failing_body(errors))
    for _ in range(3):
        gateway.call("write", idempotency_key="k")
    assert [bool(call["retry_safe"]) for call in events.calls] == [False, True, True]


def test_repeat_of_a_write_that_took_effect_is_not_retry_safe(gateway, events):
    executions = register_write_tool(gateway, output_schema=int)
    gateway.call("write", idempotency_key="k")
    gateway.settle("write", "k", landed=False, by="on-call", force=True)
    gateway.call("write", idempotency_key="k")
    assert (len(executions), bool(events.calls[1]["retry_safe"])) == (2, False)
